"""fastText files, folding, the scoring kernel and model sets."""
