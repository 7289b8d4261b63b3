"""What is done with a trained model: predicting, explaining, exporting, and checking its robustness."""
