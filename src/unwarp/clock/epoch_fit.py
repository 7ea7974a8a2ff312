"""Fit one run of the counter: cut it where it must be cut, then bound and estimate each piece.

Cuts, wrong rows and the estimate come from a crystal's limits, which make them sharp. Where a
daemon may steer a clock, the bounds are then proved again from wider ones. Limits that the evidence
disproves are never used for bounds: a piece that breaks them gets others, which the map keeps.
"""

import math
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise
from operator import attrgetter

import numpy as np

from unwarp.clock import diagnoses
from unwarp.clock.bounds import Contradiction, Windows, distinct, envelope, reach
from unwarp.clock.cuts import partition
from unwarp.clock.epochs import Run
from unwarp.clock.estimate import Estimate, causal, too_quick
from unwarp.clock.evidence import Evidence, Kind
from unwarp.clock.limits import ANY_RATE_PPM, Limits, steered
from unwarp.clock.map import Cut
from unwarp.clock.segment import TICKS, Epoch, Segment, place
from unwarp.clock.shifts import largest_move, steady_pieces
from unwarp.errors import UnwarpError
from unwarp.finding import MAX_PLACES, Finding, Place
from unwarp.guesses import evidence as guess
from unwarp.model import Ints
from unwarp.time import OPEN_EARLY, OPEN_LATE, SECOND, format_duration, format_seconds


class EpochFit:
    """The segments of one epoch, and what was found on the way."""

    def __init__(self, run: Run, limits: Limits, hz: Fraction) -> None:
        self.run, self.limits, self.hz = run, limits, hz
        self._ordinary, self._fastest = steered(limits), steered(limits, guess.KERNEL_PPM)
        self.bounding = self._ordinary  # the least that the bounds must allow for
        self._cause = diagnoses.SHIFT  # of cuts, until a contradiction proves one
        self.cuts: list[Cut] = []
        self.findings: list[Finding] = []
        self.used, self.rejected = run.rows, run.rows[:0]
        self._tick_ns = float(SECOND / hz)
        segments = self._bounded(self._likeliest())
        if (self.rejected.kind != Kind.SAMPLE).any():
            segments = [self._without_suspects(segment) for segment in segments]
        self._estimates = [Estimate(s, self._between(s.first, s.last), hz) for s in segments]
        if len(segments) > 1 or not self._estimates[0].follows_slews:  # or else `finish` does
            segments = list(map(Estimate.within, self._estimates, segments))
        self._pieces = segments
        self._has_fast_piece = guess.KERNEL_PPM in (s.limits.max_rate_error_ppm for s in segments)
        self._steps: list[Segment] = []  # those that begin at a cut which is no slew
        for index in range(1, len(segments)):
            segments[index - 1 : index + 1] = self._hand_over(*segments[index - 1 : index + 1])
        if self._fastest != self._ordinary and not limits.halts:
            edges = np.searchsorted(self.used.ticks, [s.first for s in self._steps]).tolist()
            for start, stop in pairwise(sorted({0, *edges, len(self.used)})):
                if (move := largest_move(self.used[start:stop], self._tick_ns)).is_fast:
                    self.bounding = self._fastest
                    if move.is_lasting:
                        self._report_slew(self.used, start + move.row, "The offset moves fast.")

    @property
    def rejects_a_slew(self) -> bool:
        """Whether the rows that were left out are only those of a daemon's slewing."""
        is_slewed = any(finding.id == diagnoses.SLEWED.id for finding in self.findings)
        may_be = is_slewed or (self.rejected.kind != Kind.SAMPLE).all()
        return bool(may_be) and self._is_slew(self.run.rows, self.bounding)

    def _likeliest(self) -> Limits:
        """Return the limits to estimate by. One-way evidence can disprove none."""
        if self.used.is_one_way and (move := largest_move(self.used, self._tick_ns)).is_clear:
            return self._fastest if move.is_fast and move.is_lasting else self._ordinary
        return self.limits

    def finish(self, limits: Limits) -> Epoch:
        """Return the epoch, with bounds that allow for these limits too."""
        segments = []
        for segment, estimate in zip(self._pieces, self._estimates, strict=True):
            wider = self._widened(segment, limits) if limits != self.limits else segment
            if estimate.follows_slews:
                wider = estimate.within(wider)
            elif wider is not segment:
                ticks = distinct(wider.knots[:, TICKS], segment.knots[:, TICKS])
                wider = wider.with_estimate(self.hz, ticks, segment.place(self.hz, ticks).time_ns)
            segments.append(wider)
        ends = [segment.handover - 1 for segment in segments[1:]] + [OPEN_LATE]
        # Rows that only a crystal's limits rejected are true, so they must go forwards too.
        rows = self.run.rows if len(self.rejected) and self.rejects_a_slew else self.used
        segments = [
            causal(segment, _between(rows, segment.handover, end), self.hz)
            for segment, end in zip(segments, ends, strict=True)
        ]
        self.epoch = Epoch(self.run.origin, tuple(segments))
        return self.epoch

    def _widened(self, segment: Segment, limits: Limits) -> Segment:
        """Return the segment with the bounds of a steered clock, and then no estimate."""
        own, rows = segment.limits, self._between(segment.first, segment.last)
        change = limits.max_rate_change_ppb_s and own.max_rate_change_ppb_s
        for ppm in (limits.max_rate_error_ppm, own.max_rate_error_ppm):
            with suppress(Contradiction):
                wider = replace(own, max_rate_error_ppm=ppm, max_rate_change_ppb_s=change)
                if own.max_rate_error_ppm < ANY_RATE_PPM and wider != own:
                    bounds = self._segment(rows, wider, segment.begin, segment.end).knots
                    return replace(segment, knots=bounds, limits=wider)
                break
        return segment

    def _is_slew(self, rows: Evidence, fastest: Limits) -> bool:
        """Whether a daemon explains rows that no crystal does. The bounds then allow for it."""
        for limits in dict.fromkeys((self._ordinary, fastest)):
            if limits != self.limits and obeys(rows, limits, self.hz):
                self.bounding = max(self.bounding, limits, key=attrgetter("max_rate_error_ppm"))
                return True
        return False

    def _report_slew(self, rows: Evidence, row: int, detail: str) -> None:
        self.findings.append(diagnoses.SLEWED.at(row_place(rows, row, None, detail)))

    def _between(self, first: int, last: int) -> Evidence:
        return _between(self.used, first, last)

    def _bounded(self, limits: Limits) -> list[Segment]:
        rows = self.used
        pieces = [(0, len(rows))] if limits.halts else steady_pieces(rows, self._tick_ns)
        with suppress(Contradiction):
            edges = [OPEN_EARLY, *(int(rows.ticks[stop - 1]) for _, stop in pieces)]
            ends = [*(int(rows.ticks[start]) for start, _ in pieces[1:]), OPEN_LATE]
            return [
                self._segment(rows[start:stop], limits, begin, end)
                for (start, stop), begin, end in zip(pieces, edges, ends, strict=False)
            ]
        self._cause = diagnoses.STEP
        choices = [limits]
        slopes = limits.slopes(self.hz)
        if math.isfinite(slopes.bend) and limits.max_rate_error_ppm < guess.KERNEL_PPM:
            choices.append(replace(limits, max_rate_error_ppm=guess.KERNEL_PPM))
            slopes = choices[-1].slopes(self.hz)._replace(bend=slopes.bend)
        readings, is_message = Windows(rows.ticks, *rows.window(limits)), rows.kind != Kind.SAMPLE
        smooth = self._fastest != self.limits and obeys(rows, self._fastest, self.hz)
        found = partition(readings.at_turn(slopes), is_message, slopes, smooth)
        if len(found.pieces) > guess.FEW_CUTS + 1 and (freer := self._freer(rows)):
            choices = [freer]
            found = replace(found, pieces=[*found.pieces[:-1], (found.pieces[-1][0], len(rows))])
        elif found.hopeless and smooth and self._is_slew(rows, self._fastest):
            self._report_slew(rows, found.pieces[1][0], "The rate changes again and again.")
            return [self._segment(rows, self.bounding, OPEN_EARLY, OPEN_LATE)]
        elif found.hopeless:
            detail = "From here on, the limits are broken every few rows."
            self.findings.append(
                diagnoses.STEP.at(row_place(rows, found.pieces[1][0], None, detail))
            )
            choices = [replace(limits, max_rate_error_ppm=ANY_RATE_PPM, min_speed=0.0)]
            slopes = choices[0].slopes(self.hz)
            found = partition(readings.at_turn(slopes), is_message, slopes, False)
        self.used, self.rejected = rows[~found.rejected], rows[found.rejected]
        kept = np.append(0, np.cumsum(~found.rejected)).tolist()
        pieces = [(kept[start], kept[stop]) for start, stop in found.pieces]
        segments = self._segments([piece for piece in pieces if piece[0] < piece[1]], choices)
        widest = max(segments, key=lambda segment: segment.last - segment.first)
        if widest.limits.max_rate_error_ppm != limits.max_rate_error_ppm:
            self._report_rate(widest, segments)
        return segments

    def _freer(self, rows: Evidence) -> Limits | None:
        """Return limits with twice a rate change that needs no cut, if a modest one does.

        Many cuts that such a limit removes show the stated one to be false between them too.
        """
        stated = self.limits.max_rate_change_ppb_s
        for factor in guess.FREER if stated is not None and not self.limits.halts else ():
            change = max(stated or 0, 1) * factor
            with suppress(Contradiction):
                self._segment(rows, replace(self.limits, max_rate_change_ppb_s=change), 0, 0)
                return replace(self.limits, max_rate_change_ppb_s=2 * change)
        return None

    def _segments(self, pieces: list[tuple[int, int]], choices: list[Limits]) -> list[Segment]:
        """Bound each piece by the first limits that it obeys. One that obeys none is cut again."""
        ticks, pending = self.used.ticks, pieces[::-1]
        segments: list[Segment] = []
        while pending:
            start, stop = pending.pop()
            begin = segments[-1].last if segments else OPEN_EARLY
            end = int(ticks[pending[-1][0]]) if pending else OPEN_LATE
            untested = segments and pending and stop - start < guess.ROWS_TO_TEST_A_RATE
            for limits in choices[-1:] if untested else choices:
                try:
                    segments.append(self._segment(self.used[start:stop], limits, begin, end))
                    break
                except Contradiction as contradiction:
                    middle = int(np.searchsorted(ticks, contradiction.ticks))
            else:
                if stop - start == 1:
                    where = row_place(self.used, start, None, "no time can fit it.")
                    raise UnwarpError(where.file, where.detail, "Check --hz, or remove the row.")
                middle = min(max(middle, start + 1), stop - 1)
                pending += [(middle, stop), (start, middle)]
        return segments

    def _segment(self, rows: Evidence, limits: Limits, begin: int, end: int) -> Segment:
        bounds = envelope(
            Windows(rows.ticks, *rows.window(limits)),
            limits.slopes(self.hz),
            None if begin == OPEN_EARLY else begin,
            None if end == OPEN_LATE else end,
        )
        unknown = np.zeros_like(bounds.ticks)
        knots = np.column_stack([bounds.ticks, bounds.earliest_ns, unknown, bounds.latest_ns])
        return Segment(knots, limits, int(rows.ticks[0]), int(rows.ticks[-1]), begin, end)

    def _without_suspects(self, segment: Segment) -> Segment:
        """Once some messages are proven wrong, also drop those that are only implausible.

        Leaving a row out can only widen the bounds.
        """
        start = int(np.searchsorted(self.used.ticks, segment.first))
        rows = self._between(segment.first, segment.last)
        suspect = too_quick(segment, rows, self.hz)
        if not suspect.any():
            return segment
        try:
            wider = self._segment(rows[~suspect], segment.limits, segment.begin, segment.end)
        except Contradiction:
            return segment
        self.rejected = Evidence.combined([self.rejected, rows[suspect]])
        self.used = self.used[np.delete(np.arange(len(self.used)), start + np.flatnonzero(suspect))]
        return wider

    def _hand_over(self, left: Segment, right: Segment) -> tuple[Segment, Segment]:
        """Change over where the two estimates cross (a slew), or else halfway (a step)."""
        zone = np.array([left.last, right.first])
        before, after = left.place(self.hz, zone).time_ns, right.place(self.hz, zone).time_ns
        opening, closing = (after - before).tolist()
        crossing = opening * closing < 0
        share = opening / (opening - closing) if crossing else 0.5
        jump = 0 if crossing else (opening + closing) // 2
        if crossing:
            ppm = (closing - opening) / max(int(before[1] - before[0]), 1) * 1e6
            what = f"the offset's drift changes by {ppm:+,.4g} ppm"
        else:
            what = f"the reference jumps by {'+' * (jump > 0)}{format_duration(jump)}"
            what += " against the counter"
        cut = Cut("slew" if crossing else "step", int(before[0]), int(after[1]), jump)
        self.cuts.append(cut)
        row = self._between(right.first, right.last)
        # A lone jump is a step. A fast slew leaves rows between its ends, at a rate of their own.
        is_fast = crossing or self._has_fast_piece
        if self._cause is diagnoses.STEP:
            across = self._between(left.first, right.last)
            is_slew = self._is_slew(across, self._fastest if is_fast else self._ordinary)
        else:
            most_ns = (cut.end_ns - cut.begin_ns) * guess.ADJTIME_PPM * 1e-6
            is_slew = self._ordinary != self.limits and abs(jump) <= most_ns
        self._steps += [] if is_slew else [right]
        cause = diagnoses.SLEWED if is_slew else self._cause
        self.findings.append(cause.at(cut_place(cut, row, what)))
        handover = left.last + max(math.ceil(share * (right.first - left.last)), 1)
        # A counter that stepped back between two rows looks the same, and repeats its values.
        repeated = math.ceil(jump * self.hz / SECOND)
        usual = int(self.used.ticks[-1] - self.used.ticks[0]) // len(self.used)
        repeated *= 0 < repeated <= guess.HIDDEN_GAPS * max(usual, right.first - left.last)
        # The row at either edge may have been in flight across the step, and so belong to neither.
        last = self._between(left.first, left.last)[-1:] or row
        flights_ns = int(last.host_ns[0] - before[0]), int(row.host_ns[0] - after[1])
        early, late = (
            math.ceil(min(2 * abs(ns) / self._tick_ns, 2**60)) + repeated for ns in flights_ns
        )
        left, right = replace(left, end=left.end + late), replace(right, begin=right.begin - early)
        return left, replace(right, handover=min(handover, right.first))

    def _report_rate(self, segment: Segment, segments: list[Segment]) -> None:
        rows = self._between(segment.first, segment.last)
        first_ns, last_ns = rows.host_ns[[0, -1]].tolist()
        measured = (segment.last - segment.first) * SECOND / max(last_ns - first_ns, 1)
        rests = "only that it never runs backwards"
        if segment.limits.max_rate_error_ppm == guess.KERNEL_PPM:
            rests = f"a rate within {guess.KERNEL_PPM:,.0f} ppm"
        detail = rate_words(measured, self.hz)
        # A slew comes to an end, and a wrong rate does not.
        tested = (self._between(s.first, s.last) for s in segments)
        ends = any(
            len(r) >= guess.ROWS_TO_TEST_A_RATE and obeys(r, self._ordinary, self.hz)
            for r in tested
        )
        if self._is_slew(rows, self._fastest if ends else self._ordinary):
            self._report_slew(rows, 0, detail)
        else:
            detail += f" The bounds assume {rests}."
            self.findings.append(diagnoses.WRONG_RATE.at(row_place(rows, 0, None, detail)))

    def rejected_places(self) -> list[Place]:
        rows = self.rejected
        time_ns = place(self.epoch.segments, self.hz, rows.ticks).time_ns
        earliest, latest = rows.window(self.limits)
        misses: Ints = time_ns.clip(earliest, latest) - time_ns
        # The worst comes first, so that it is among the places that a finding keeps.
        order = np.argsort(-np.abs(misses), kind="stable")[:MAX_PLACES]
        return [
            row_place(
                rows,
                index,
                abs(miss),
                f"It needs the counter's reading {format_duration(abs(miss))} "
                f"{'later' if miss > 0 else 'earlier'} than the other rows put it.",
            )
            for index, miss in zip(order.tolist(), misses[order].tolist(), strict=True)
        ]


def _between(rows: Evidence, first: int, last: int) -> Evidence:
    return rows[np.searchsorted(rows.ticks, first) : np.searchsorted(rows.ticks, last, "right")]


def obeys(rows: Evidence, limits: Limits, hz: Fraction) -> bool:
    """Whether one clock within the limits fits all the rows."""
    slopes = limits.slopes(hz)
    turns = Windows(rows.ticks, *rows.window(limits)).at_turn(slopes)
    return reach(turns, np.zeros(len(rows), bool), 0, len(rows), slopes) == len(rows)


def rate_words(measured: float, hz: Fraction) -> str:
    hertz, ppm = round(measured, 3 if measured < 1e6 else 0), (measured / hz - 1) * 1e6
    return f"It averages {hertz:,.12g} Hz, {ppm:+,.0f} ppm from the stated rate."


def row_place(rows: Evidence, index: int, magnitude_ns: int | None, detail: str) -> Place:
    row, time_ns = int(rows.row[index]), int(rows[index : index + 1].host_ns[0])
    detail = f"{rows.row_name.capitalize()} {row}: {detail}"
    return Place(rows.source, None, magnitude_ns, time_ns, detail, {rows.row_name: row})


def cut_place(cut: Cut, following: Evidence, what: str) -> Place:
    span = f"Between {format_seconds(cut.begin_ns)} and {format_seconds(cut.end_ns)}"
    return row_place(following, 0, abs(cut.jump_ns), f"{span}, {what}.")
