"""What is guessed about kernels and the traces that they write."""

from unwarp.time import SECOND

#: No machine has been up for 31 years, so a later stamp is a date.
DATE_NS = 10**9 * SECOND
