"""The hand-over's format, written a second time: to make inputs, and to say which are well formed."""

import io

# Name, level, term, own name; text, bytes, index, binder, hint; a list is a count and then its items.
SIGNATURE = (["N"], "O", "T")
RECORDS = [
    *[("N", fields) for fields in ("Ns", "Nb")],
    *[("L", fields) for fields in ("L", "LL", "LL", "N")],
    *[("T", fields) for fields in ("i", "L", ("N", ["L"]), "TT", "NTTk", "NTTk", "NTTT", "b", "s", "NiT")],
    *[(None, (*SIGNATURE, *fields)) for fields in ("", "Th", "T", "T")],
    (None, (["N"], "i", ["O", "T", ["O", "T"]])),
]
INDUCTIVE, END = 20, 21
BOUNDS = {"i": 1_000_000, "k": 4, "h": 2**33, "#": 2**33}


class Malformed(Exception):
    pass


def number(n):
    return bytes([n]) if n < 128 else bytes([n % 128 + 128]) + number(n // 128)


def spell(fields):
    return b"".join(number(len(each)) + each if isinstance(each, bytes) else number(each) for each in fields)


class Reader:
    """`fields` holds each field as its kind, its value, and the bound on a number. Depth is not checked."""

    def __init__(self, data):
        self.stream, self.fields = io.BytesIO(data), []
        self.names, self.sizes = [(0,), (1,), (2,)], {"N": 3, "L": 1, "T": 0}
        declared = []
        while (tag := self.take(1)[0]) != END:
            require(tag < END)
            self.fields.append(("tag", tag, END))
            table, layout = RECORDS[tag]
            values = self.read(layout)
            if table == "N":
                part = values[1] if tag == 0 else int.from_bytes(values[1], "little")
                self.names.append((*self.names[values[0]], part))
            if table:
                self.sizes[table] += 1
            elif tag == INDUCTIVE:
                require(values[2])
                for name, _, constructors in values[2]:
                    declared += [self.names[name], (*self.names[name], b"rec")]
                    declared += [self.names[each] for each, _ in constructors]
            else:
                declared.append(self.names[values[1]])
        require(all(name[0] == 2 for name in declared) and len(set(declared)) == len(declared))
        require(not self.stream.read())

    def take(self, size):
        require(len(data := self.stream.read(size)) == size)
        return data

    def number(self, bound):
        value = 0
        for place in range(5):
            (byte,) = self.take(1)
            value += byte % 128 << 7 * place
            if byte < 128:
                require(value < bound)
                return value
        raise Malformed

    def read(self, layout):
        return [self.field(kind) for kind in layout]

    def field(self, kind):
        if isinstance(kind, list):
            return [self.read(kind) for _ in range(self.field("#"))]
        bound = BOUNDS.get(kind) or self.sizes.get(kind.replace("O", "N"), 2**33)
        value = self.number(bound)
        if kind in "sb":
            value = self.take(value)
            require(kind == "b" or value.decode(errors="ignore").encode() == value)
        self.fields.append((kind, value, bound))
        return value


def require(condition):
    if not condition:
        raise Malformed


def well_formed(data):
    try:
        Reader(data)
    except Malformed:
        return False
    return True


class Writer:
    """A hand-over made by hand. Each method gives the index of its entry."""

    def __init__(self):
        self.data, self.counts = bytearray(), {"name": 3, "level": 1, "term": 0}

    def add(self, table, *fields):
        self.data += spell(fields)
        self.counts[table] = self.counts.get(table, 0) + 1
        return self.counts[table] - 1

    def name(self, dotted, root=0):
        for part in dotted.split(b"."):
            root = self.add("name", 0, root, part)
        return root

    def constant(self, name, root=0, levels=()):
        return self.add("term", 8, self.name(name, root), len(levels), *levels)

    def theorem(self, type, value, name=b"goal", root=2):
        self.add("declaration", 18, 0, self.name(name, root), type, value)
        return self

    def end(self):
        return bytes(self.data) + b"\x15"
