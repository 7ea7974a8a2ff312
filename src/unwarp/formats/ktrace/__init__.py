"""BSD ktrace files: NetBSD, FreeBSD, OpenBSD, DragonFly and early Darwin; and kdump's text."""
