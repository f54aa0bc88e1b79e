"""Answers questions about dice pools with Icepool, and prints the value and its time: dice.py NAME."""

import json
import sys
import time

from icepool import Pool, d


def ranked_scores():
    scores = d(6).highest(4, 3).pool(12)
    return [scores[0].mean(), scores[5].mean(), scores[5].probability(">=", 17)]


def exploding():
    total = d(8).explode(depth=22).highest(7, 3)
    return [total.mean(), total.probability(">=", 30), total.probability(">=", 80)]


POOLS = {
    "best 5 of 30d20": lambda: [d(20).highest(30, 5).probability(">=", 95)],
    "best 25 of 50d20": lambda: [d(20).highest(50, 25).probability(">=", 400)],
    "four alike in 10d10": lambda: [d(10).pool(10).largest_count().probability(">=", 4)],
    "longest straight in 10d10": lambda: [d(10).pool(10).largest_straight().mean()],
    "ranks of twelve scores": ranked_scores,
    "best 3 of seven exploding d8": exploding,
    "best 5 of 5d6, 5d8 and 5d12": lambda: [Pool([d(6), d(8), d(12)] * 5).highest(5).sum().mean()],
    "best 2 of 1d6 d6": lambda: [d(6).map(lambda n: d(6).pool(n).highest(2).sum()).mean()],
    "23 birthdays": lambda: [d(365).pool(23).unique().size().probability("<", 23)],
}

if __name__ == "__main__":
    started = time.process_time()
    values = [float(value) for value in POOLS[sys.argv[1]]()]
    print(json.dumps({"values": values, "seconds": time.process_time() - started}))
