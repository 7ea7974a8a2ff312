"""Packet captures: pcap and pcapng, as the IETF's drafts of both describe them."""
