"""A BeagleBone: a PRU subsystem that counts cycles, an ADS8556 on its pins, and the files by which Linux shows it."""
