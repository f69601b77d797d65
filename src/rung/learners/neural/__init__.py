"""The network learner and the pretrained encoders. No other learner needs torch."""
