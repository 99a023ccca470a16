"""A batch of text in; probabilities, readability and token counts out."""
