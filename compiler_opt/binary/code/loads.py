"""What one function's loads give, where they are not from the stack."""

from compiler_opt.binary.code.constants import Constants
from compiler_opt.binary.code.program import Function
from compiler_opt.binary.code.values import Entry, Indexed, ReturnAddress, Value


class Loads:
    def __init__(self, function: Function, constants: Constants, word: int) -> None:
        self._function, self._constants, self._word = function, constants, word
        self.mentions: set[int] = set()

    def load(self, address: Value, size: int, is_signed: bool) -> Value:
        self.mention(address)
        if isinstance(address, int):
            return self._constants.read(address, size, is_signed, self._function)
        if type(address) is Entry and address.scale > 1:
            # One table gives the index into another.
            address = Indexed(address.addend, address.scale)
        if type(address) is Indexed:
            return Entry(address, size, is_signed) if address.stride >= size else None
        if size != self._word:
            return None
        if type(address) is Entry and address.size == size:
            pointers = self._constants.pointers(address)
            address = pointers and pointers - {address.addend}  # Less the null ones.
        if not (isinstance(address, frozenset) and address):
            return None
        words = [self._constants.read(each, size, False) for each in address]
        return None if None in words else frozenset(filter(None, words))

    def mention(self, address: Value) -> None:
        if type(address) is Indexed and address.base:
            address = address.base
        if isinstance(address, int) and type(address) is not ReturnAddress:
            self.mentions.add(address)
