"""What one cluster makes of one call: its direction, its time and its Doppler stretch."""
