"""A slow, literal account of a run: tagged symbols, followed through Python lists.

It reads the founders and the operations through SQL, decodes them as docs/data-model.md says, and
imports nothing from evodb. `sql` takes a query and returns its rows as dicts.
"""

import json
import struct
from collections import Counter, defaultdict, namedtuple
from fractions import Fraction

import numpy as np

from tests.support.stored_genomes import encoding, fitted_weights

NOT_MUTATIONS = ("repair", "tune_constants", "scale_constants", "fit_factors", "polish")

FIELDS = {
    "writer": None,
    "written": None,  # the individual, generation and locus where it was first born
    "replaced": None,  # for a mutation, the value that it was written over
    "silent": False,  # whether it is a mutation that did not code at birth
    "woke": None,  # on this line: the individual, generation and operator that expressed it
    "counted": None,  # on this line: the individual and generation in which it first counted
    "carriers": (),
    "parent": None,  # within one birth: whose genome it came from
    "coding_since": None,  # within one birth: the operator since which it has been coding
}
Symbol = namedtuple("Symbol", ["value", *FIELDS], defaults=FIELDS.values())


def values_of(symbols):
    return [symbol.value for symbol in symbols]


class Tracker:
    def __init__(self, sql, run_id):
        def rows(source, order):
            return sql(f"select * from {source} where run_id = {run_id} order by {order}")

        (run,) = sql(f"select * from runs where id = {run_id}")
        self.settings, self.best = json.loads(run["settings"]), run["best_id"]
        genome = self.settings["genome"]
        self.genome = encoding(genome)
        self.sign = -1 if self.settings["problem"]["direction"] == "maximize" else 1
        self.champions = [row["champion_id"] for row in rows("generations", "generation")]
        self.populations, self.scores, self.weights = defaultdict(list), defaultdict(dict), {}
        for row in rows("population", "generation, individual_id"):
            self.populations[row["generation"]].append(row["individual_id"])
        for row in rows("attempts", "generation, attempt"):
            self.scores[row["individual_id"]][row["generation"]] = row["fitness"]
            weights = fitted_weights(row["weights"]) if row["fitness"] is not None else []
            self.weights[row["individual_id"]] = None if row["weights"] and not weights else weights

        self.listed_parents = defaultdict(set)
        for row in rows("parents", "child_id"):
            self.listed_parents[row["child_id"]].add(row["parent_id"])
        self.declared = {}  # by child: the parents of a genome that was set whole

        self.symbols, self.born, self.bred, self.parents = {}, {}, {}, {}
        self.acts = defaultdict(list)  # by individual: operator, expressed, changed loci
        self.mutations, self.activations, self.countings = {}, {}, {}  # by individual and locus
        self.marks = {}  # by individual, for each locus: the acts that made it what it is
        self.slots = {}  # by individual, for each gene: its place in the first parent
        self.seen = Counter()  # of the rare cases, so that a test knows that it met them
        broods, steps = defaultdict(list), defaultdict(lambda: defaultdict(list))
        for row in rows("individuals", "id"):
            broods[row["generation"]].append(row)
            self.born[row["id"]], self.bred[row["id"]] = row["generation"], row["origin"] == "bred"
        for row in rows("operations", "step, individual_id"):
            steps[self.born[row["individual_id"]]][row["step"]].append(row)
        for generation, brood in broods.items():
            copies = {child["id"]: self.begun(child) for child in brood}
            for operations in steps[generation].values():
                before = dict(copies)
                for operation in operations:
                    copies[operation["individual_id"]] = self.operated(operation, before)
            for child in brood:
                self.finish(child, copies[child["id"]])

    def copy_of(self, parent):
        return [each._replace(parent=parent, coding_since=None) for each in self.symbols[parent]]

    def begun(self, child):
        if child["parent_id"]:
            return self.copy_of(child["parent_id"])
        writer = "seeded" if child["origin"] == "seeded" else "founder"
        return [Symbol(value, writer) for value in self.genome.unpack(child["genome"])]

    def operated(self, operation, copies):
        child, partner, name = (
            operation[key] for key in ("individual_id", "partner_id", "operator")
        )
        own = copies[child]
        other = (copies.get(partner) or self.copy_of(partner)) if partner else []
        self.seen["donor"] += bool(partner) and partner not in copies
        if operation["effect"] == "set":
            self.declared[child] = self.listed_parents[child]
        places = self.places(operation, own, other)
        new, carrier = [], (child, self.born[child], name)
        for locus, place in enumerate(places):
            if isinstance(place, Symbol):
                new.append(place)
            elif place == locus:
                new.append(own[locus])
            else:
                symbol = (own + other)[place]
                new.append(symbol._replace(carriers=(*symbol.carriers, carrier)))
                self.seen["new mutation moved"] += symbol.written is None
        for locus, symbol in enumerate(own):
            if symbol.written is None:
                self.seen["new mutation overwritten"] += locus not in places and not partner
                self.seen["new mutation duplicated"] += places.count(locus) > 1
        old_values, values = values_of(own), values_of(new)
        expressed = self.genome.phenotype(old_values) != self.genome.phenotype(values)
        expressed |= not self.bred[child]  # a founder is stored as its repair left it
        changed = [locus for locus in range(len(own)) if old_values[locus] != values[locus]]
        self.mark(child, places, old_values, values, expressed)
        self.acts[child].append((name, expressed, changed))
        coding = self.genome.coding(values)
        return [
            symbol._replace(coding_since=(symbol.coding_since or name) if locus in coding else None)
            for locus, symbol in enumerate(new)
        ]

    def mark(self, child, places, old, new, expressed):
        before, after = self.genome.parts(old), self.genome.parts(new)
        width, act = len(old) // len(before), len(self.acts[child])
        marks = self.marks.get(child, [set()] * len(old))
        own = [place if isinstance(place, int) and place < len(old) else None for place in places]
        self.marks[child] = list(marks)
        for locus, source in enumerate(own):
            if old[locus] != new[locus]:
                told = expressed and before[locus // width][1] != after[locus // width][1]
                inherited = set() if source is None else marks[source]
                self.marks[child][locus] = inherited | ({act} if told else set())
        slots = self.slots.setdefault(child, list(range(len(before))))
        if not expressed:
            sources = (gene if it is None else it // width for gene, it in enumerate(own[::width]))
            self.slots[child] = [slots[source] for source in sources]

    def mattered(self, id):
        """The operators whose marks are on a part of the result that its first parent's lacks,
        or on a gene that took a term out of it."""
        if not self.parents[id]:
            return []
        parent = self.parents[id][0]
        old, new = (self.genome.parts(values_of(self.symbols[each])) for each in (parent, id))
        acts = set()
        for (loci, part), slot in zip(new, self.slots[id], strict=True):
            was_at, was = old[slot]
            is_new, is_gone = part != was, False
            if self.genome.has_silent_loci:
                is_new &= not self.weights[id] or part not in [each for _, each in old]
                is_gone = was_at <= self.counting(parent) and was not in [each for _, each in new]
            if is_gone or (is_new and loci <= self.counting(id)):
                acts.update(*(self.marks[id][locus] for locus in loci))
        return [self.acts[id][act][0] for act in sorted(acts)] or self.operators(id)

    def places(self, operation, own, other):
        """For each locus, a new symbol or its old place in `own + other`."""
        effect, data = operation["effect"], operation["data"]
        start, stop, target = operation["start"], operation["stop"], operation["target"]
        length = len(own)
        places = list(range(length))
        if effect == "reverse":
            places[start:stop] = reversed(places[start:stop])
        elif effect == "insert":
            end = operation["boundary"]
            places = (places[:target] + places[start:stop] + places[target:])[:end] + places[end:]
        elif effect == "move":
            span = places[start:stop]
            del places[start:stop]
            places[target:target] = span
        elif effect == "exchange":
            places[start:stop] = range(length + start, length + stop)
        elif effect == "mask":
            bits = int.from_bytes(data, "little")
            places = [locus + length * (bits >> locus & 1) for locus in places]
        else:
            entry = ("<B" if length <= 256 else "<H") + self.genome.code
            entry += ("B" if length < 128 else "H") if effect == "map" else ""
            name = operation["operator"]
            for locus, value, *source in struct.iter_unpack(entry, data):
                if source and source[0]:
                    places[locus] = source[0] - 1
                else:
                    replaced = None if name in NOT_MUTATIONS else own[locus].value
                    parent = other[locus].parent if effect == "blend" else None
                    places[locus] = Symbol(value, name, replaced=replaced, parent=parent)
        return places

    def finish(self, child, symbols):
        id, generation, genome = child["id"], child["generation"], self.genome
        assert values_of(symbols) == genome.unpack(child["genome"])
        first = [child["parent_id"]] if child["parent_id"] else []
        others = {each.parent for each in symbols} | self.declared.get(id, set())
        self.parents[id] = first + sorted(others - {None, *first})
        self.seen["three parents"] += len(self.parents[id]) > 2
        coding = genome.coding(values_of(symbols))
        counting = genome.counting(values_of(symbols), self.weights.get(id, ()))
        for locus, symbol in enumerate(symbols):
            if symbol.written is None:
                symbol = symbol._replace(written=(id, generation, locus))
                if symbol.replaced is not None and genome.has_silent_loci:
                    change = genome.named(locus, symbol.replaced), genome.named(locus, symbol.value)
                    self.mutations[id, locus] = (*change, locus in coding, symbol.writer)
                    symbol = symbol._replace(silent=locus not in coding)
            elif symbol.silent and not symbol.woke and locus in coding:
                symbol = symbol._replace(woke=(id, generation, symbol.coding_since))
                mutated, then, place = symbol.written
                waking = (id, locus, generation, generation - then, symbol.coding_since)
                self.activations.setdefault((mutated, place), waking)
                own = [name for name, *_ in self.acts[id]]
                self.seen["woken in a sibling"] += symbol.coding_since not in own
                self.seen["woken in a dead gene"] += locus not in counting
            if symbol.woke and not symbol.counted and locus in counting:
                symbol = symbol._replace(counted=(id, generation))
                self.countings.setdefault(symbol.written[::2], (id, locus))
                self.seen["counted later"] += symbol.woke[0] != id
            symbols[locus] = symbol
        self.symbols[id] = symbols

    def listed(self, id):
        return [self.genome.named(locus, each.value) for locus, each in enumerate(self.symbols[id])]

    def coding(self, id):
        return self.genome.coding(values_of(self.symbols[id]))

    def counting(self, id):
        return self.genome.counting(values_of(self.symbols[id]), self.weights[id])

    def carriers(self, key):
        """Everyone who has a copy of the mutation with this individual and locus."""
        return [id for id, own in self.symbols.items() if key in [it.written[::2] for it in own]]

    def edges(self, id):
        order = values_of(self.symbols[id])
        return [frozenset(pair) for pair in zip(order, order[1:] + order[:1], strict=True)]

    def joined_in(self, id, edge):
        parent = next((each for each in self.parents[id] if edge in self.edges(each)), None)
        return self.joined_in(parent, edge) if parent else id

    def restarts(self):
        return sorted({when for id, when in self.born.items() if when and not self.parents[id]})

    def fitness(self, id, generation=float("inf")):
        """The latest score by a generation."""
        return self.scores[id][max(when for when in self.scores[id] if when <= generation)]

    def loss(self, id, generation=float("inf")):
        fitness = self.fitness(id, generation)
        return float("inf") if fitness is None else self.sign * fitness

    def fates(self):
        living, evolution = self.populations[max(self.populations)], self.settings["evolution"]
        if evolution["elite_interval"] > 1:
            living = living + sorted(self.born, key=self.loss)[: evolution["elites"]]
        alive = {each.written[::2] for id in living for each in self.symbols[id]}
        return {
            key: "expressed" if key in self.activations else "dormant" if key in alive else "lost"
            for key, (_, _, coding, _) in self.mutations.items()
            if not coding
        }

    def alike(self, child, parent):
        if parent == self.parents[child][0] and not self.operators(child):
            return True
        one, other = (
            self.genome.phenotype(values_of(self.symbols[id]), self.weights[id] or ())
            for id in (child, parent)
        )
        return one == other

    def operators(self, id, expressed=True):
        return [name for name, changed, _ in self.acts[id] if changed == expressed]

    def origin(self, id):
        """The birth at which the phenotype arose, and how many births ago."""
        for parent in self.parents[id]:
            if self.alike(id, parent):
                birth, copies = self.origin(parent)
                return birth, copies + 1
        return id, 0

    def main_line(self, id):
        return (self.main_line(self.parents[id][0]) if self.parents[id] else []) + [id]

    def lineage(self, id):
        """Groups of consecutive individuals with one phenotype."""
        groups = []
        for each in self.main_line(id):
            if groups and self.alike(each, groups[-1][-1]):
                groups[-1].append(each)
            else:
                groups.append([each])
        return groups

    def ancestry(self, id):
        found = [id]
        for each in found:
            found += [parent for parent in self.parents[each] if parent not in found]
        return set(found)

    def descendants(self, id):
        return [each for each in self.born if each != id and id in self.ancestry(each)]

    def common_ancestor(self, ids):
        return max(set.intersection(*map(self.ancestry, ids)), default=None)

    def founders(self, generation):
        """By founder: its share of a generation, and its share of the main lines."""
        blood = {}
        for id, parents in self.parents.items():
            blood[id] = Counter() if parents else Counter({id: Fraction(1)})
            for parent in parents:
                blood[id].update({key: part / len(parents) for key, part in blood[parent].items()})
        members = self.populations[generation]
        shares = sum((blood[id] for id in members), Counter())
        lines = Counter(self.main_line(id)[0] for id in members)
        return {id: (shares[id] / len(members), lines[id] / len(members)) for id in shares}

    def credit(self):
        counts, ancestry = defaultdict(Counter), self.ancestry(self.best)
        for id, generation in self.born.items():
            loss = before = self.loss(id, generation)
            if self.parents[id]:
                before = self.loss(self.parents[id][0], generation - 1)
            for name, expressed, _ in self.acts[id]:
                count = counts[name]
                count["applied"] += 1
                count["in_ancestry"] += id in ancestry
                count["new_best"] += expressed and id in self.champions
                if not expressed or np.allclose(loss, before, rtol=1e-12, atol=0):
                    count["neutral"] += 1
                elif loss > before:
                    count["harmed"] += 1
                else:
                    count["improved"] += 1
                    count["credit"] += 1 / len(self.operators(id))
        return counts
