"""A BeagleBone's PRU subsystem that counts cycles, an ADS8556 on its pins, and the files through which Linux shows it."""
