"""Tables, images and text: rows to tensors, and the encoders."""
