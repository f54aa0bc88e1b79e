"""Every kind of generated program, with the rules by which the reference reads it."""

from random import Random

from differential import programs
from differential.conditionals import Conditionals
from differential.continuous import Continuous
from differential.edges import Edges
from differential.loops import Loops
from differential.paths import Rules
from differential.programs import Program, spell
from differential.samples import Samples
from differential.vocabulary import Vocabulary

MERGED = Rules(negligible=1e-13, merges=True)
TOPICS = {
    "integrals": (Continuous, Continuous.integral, Rules(particles=20_000)),
    "towers": (Continuous, Continuous.tower, Rules(particles=20_000)),
    "hierarchies": (Continuous, Continuous.hierarchy, Rules(particles=10_000)),
    "given": (Conditionals, Conditionals.conditional, MERGED),
    "while": (Loops, Loops.while_loop, MERGED),
    "for": (Loops, Loops.random_range, MERGED),
    "recursion": (Loops, Loops.recursion, MERGED),
    "infer": (Loops, Loops.nested_inference, MERGED),
    "arrays": (Loops, Loops.random_arrays, MERGED),
    "pools": (Loops, Loops.pool, MERGED),
    "maps": (Edges, Edges.maps, Rules()),
    "tails": (Edges, Edges.tails, Rules(negligible=1e-55, unit=1e-42, merges=True)),
    "integers": (Edges, Edges.big_integers, Rules()),
    "masses": (Edges, Edges.masses, Rules(negligible=1e-30, ranks=True)),
    "gaps": (Edges, Edges.gaps, Rules()),
    "terms": (Edges, Edges.like_terms, Rules()),
    "families": (Vocabulary, Vocabulary.families, Rules()),
    "matrices": (Vocabulary, Vocabulary.matrices, Rules()),
    "functions": (Vocabulary, Vocabulary.functions, Rules()),
    "tables": (Vocabulary, Vocabulary.tables, Rules()),
    "policy": (Vocabulary, Vocabulary.policy, Rules()),
    "censoring": (Samples, Samples.censoring, Rules()),
    "orders": (Samples, Samples.orders, Rules()),
    "moments": (Samples, Samples.moments, Rules()),
    "sums": (Samples, Samples.random_sums, Rules()),
}


def generate(random, kind):
    if kind in programs.KINDS:
        return programs.generate(random, kind)
    maker, write, rules = TOPICS[kind]
    text = "\n".join(write(maker(random, "discrete")))
    speller = Random(random.randrange(2**16))
    plain = spell(text, lambda spellings: spellings[0])
    has_halves = "t += 0.5" in plain  # the other spellings of a comparison hold only for whole numbers
    return Program(kind, plain, plain if has_halves else spell(text, speller.choice), rules)
