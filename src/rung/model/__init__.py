"""The trained model: predict, save, load and export."""
