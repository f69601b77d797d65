"""What a trained model is made of, and how it grades and explains new rows."""
