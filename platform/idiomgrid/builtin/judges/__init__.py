"""The judges of tone, of IV and of meaning."""
