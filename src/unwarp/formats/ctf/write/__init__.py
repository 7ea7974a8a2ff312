"""Write CTF traces, from the batches of any format."""
