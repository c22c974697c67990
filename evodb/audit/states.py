"""The state of a run as it was opened, whatever has been written since."""

from evodb.state import State
from evodb.store.reader import Reader
lazy from evodb.recording.replay import replay


def state_as_opened(reader: Reader) -> State:
    state = reader.checkpointed_state()
    if state.generation == reader.record.generation:
        return state
    if reader.record.generation < 0:
        return State()
    state = replay(reader, reader.record.generation).state
    reader.checkpoint = state.dump()
    return state
