"""Prompts, engines, client and calibration of the judges."""
