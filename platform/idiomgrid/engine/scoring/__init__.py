"""From predictions to scores: judging, measuring, the stored scores, and their intervals and tests."""
