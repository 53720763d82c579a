"""Predicting a sample's label or outcome: features, learning, validation and the saved model."""
