"""Turns what tasks and metrics ask for into steps, and answers their requests."""
