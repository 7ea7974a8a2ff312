"""What `merge --follow` guesses. None of these narrows a bound."""

#: An event is placed once the clock has so many samples after it, or all that there are. The
#: live clock's own curve looks back over about as many.
SAMPLES_AHEAD = 8
#: A backlog goes to the clock in steps of so many rows, or of this time if that is more. It has
#: 256 knots, so the events between two steps still lie among close ones.
FEED_ROWS, FEED_NS = 32, 250_000_000
#: So many of a counter's resets are remembered, which is more than the clock keeps runs for.
RESETS = 16
#: A counter has fallen if it is below all of its last few rows, so that one wild row is no fall.
LEVEL_ROWS = 4
#: Evidence that has not come after so long is worth a warning. LTTng's live timer is 1 s.
PATIENCE_NS = 3_000_000_000
#: Keys must not be used again within so many events of a kind. Ids of 16 bits are not.
KEY_WINDOW = 1 << 14
#: A reversed pair waits this long for another use of its key, which would explain it.
REUSE_NS = 200_000_000
#: A recorder's device hands its events in sooner than this, as a rule.
HANDED_IN_NS = 10_000_000
#: A log that holds only a counter's low bits mostly holds so many. Piped rows that might are held.
USUAL_BITS = 32
