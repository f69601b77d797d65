"""Writing predictions: the formats, and large jobs in pieces that workers share."""
