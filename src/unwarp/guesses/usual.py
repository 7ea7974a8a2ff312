"""What is guessed from pairs that are only usually in order. `bench/spans.py` simulates them."""

# The estimate.

#: So many pairs of one direction give one point, if that leaves enough points for a curve.
WINDOW_ROWS = 16
#: It is the quickest after this share, which may be the pairs that broke the habit.
BROKEN_SHARE = 1 / 8
#: Two wall clocks differ in rate by about this much. Evidence too brief to show it gives a line.
USUAL_RATE = 1e-4
#: The curve breaks where the offset moves by so many round trips, for more than so many pairs.
STEP_OVER_TRIP, LASTING_POINTS = 2, 3

# Which clocks `fix` moves.

#: A link's state at some moment is that of so many of its nearest pairs in each direction.
NEAR_PAIRS = 9
#: An offset below this share of a move may be no more than the error of an estimate.
SLIGHT = 0.1
#: A link that breaks this share of its usual pairs suggests an offset, and not a habit.
NEARLY_ALL = 0.9
