"""Put the events of several hosts and devices on one clock, and write them as CTF."""
