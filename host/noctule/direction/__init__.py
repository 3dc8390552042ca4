"""Measures one sound at one cluster: its direction, its time of arrival and its Doppler stretch."""
