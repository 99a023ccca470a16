"""What one browser tab is working on, and its URL."""
