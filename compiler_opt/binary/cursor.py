"""Reads the variable-length numbers and strings of object files, in turn."""

_MOST_BITS = 70


class Cursor:
    """Raises IndexError past the end, and ValueError for a number that is too long."""

    def __init__(self, data: bytes) -> None:
        self._data, self.offset = data, 0

    @property
    def has_more(self) -> bool:
        return self.offset < len(self._data)

    def byte(self) -> int:
        self.offset += 1
        return self._data[self.offset - 1]

    def number(self, *, signed: bool = False) -> int:
        """In LEB128."""
        if not signed and (value := self._data[self.offset]) < 128:
            self.offset += 1
            return value
        value = 0
        for shift in range(0, _MOST_BITS, 7):
            value |= ((byte := self.byte()) & 127) << shift
            if byte < 128:
                return value - (128 << shift if signed and byte & 64 else 0)
        raise ValueError("a number has no end")

    def fixed(self, size: int, *, signed: bool = False) -> int:
        """With its lowest byte first."""
        return int.from_bytes(self.take(size), "little", signed=signed)

    def string(self) -> bytes:
        """Bytes that end with a zero."""
        return self.take(self._data.index(0, self.offset) + 1 - self.offset)[:-1]

    def block(self) -> bytes:
        """Bytes that follow their count."""
        return self.take(self.number())

    def take(self, count: int) -> bytes:
        self.offset += count
        if self.offset > len(self._data):
            raise IndexError("a block is cut short")
        return self._data[self.offset - count : self.offset]
