"""Run steps. A thread runs alone until it must wait for its warp or block, or exits.

After a fault, `state.thread` is the thread at fault and `positions` has its step.
"""

import hashlib
from pathlib import Path

from numba import njit
from numpy import uint64

from tests.emulator.access import load, locate, store
from tests.emulator.intrinsics import inlined
from tests.emulator.layout import WARP_SIZE, Fault, Kind, Machine, Shuffle
from tests.emulator.operations import LOW_WORD, compute, extend
from tests.emulator.races import tick


@inlined
def _run_thread(machine, thread):
    state = machine.state
    state.thread = thread
    registers = machine.registers[uint64(thread)]
    position = machine.positions[uint64(thread)]
    budget = state.budget
    fault = Fault.NONE
    host = 0
    while True:
        position += 1
        budget -= 1
        step = machine.steps[uint64(position)]
        if step.kind == Kind.COMPUTE:
            registers[step.result] = compute(step, registers)
        elif step.kind == Kind.BRANCH:
            if budget < 0:
                fault = Fault.INSTRUCTION_BUDGET_EXCEEDED
                break
            if registers[step.a] & 1 == registers[step.b]:
                position = step.offset - 1
        elif step.kind <= Kind.ATOMIC:
            fault, host = locate(machine, step, registers[step.a] + step.offset)
            if fault != Fault.NONE:
                break
            if step.kind == Kind.STORE:
                store(host, step.size_bits, registers[step.b])
            else:
                registers[step.result] = extend(load(host, step.size_bits), step)
        elif step.kind == Kind.WRITE_BACK:
            store(host, step.size_bits, registers[step.a])
        else:
            break
    state.budget = budget
    machine.positions[uint64(thread)] = position
    return fault


@inlined
def _source_lane(mode, lane, operand, bounds):
    """Return the lane that a shuffle reads, and whether it lies within the lane's segment."""
    segment = (bounds >> 8) & 31
    limit = (lane & segment) | (bounds & 31 & ~segment)
    if mode == Shuffle.UP:
        return lane - operand, lane - operand >= limit
    if mode == Shuffle.DOWN:
        source = lane + operand
    elif mode == Shuffle.BFLY:
        source = lane ^ operand
    else:
        source = (lane & segment) | (operand & ~segment)
    return source, source <= limit


@inlined
def _shuffle(machine, step, first, sent):
    for lane in range(WARP_SIZE):
        sent[lane] = machine.registers[uint64(first + lane), step.a]
    for lane in range(WARP_SIZE):
        registers = machine.registers[uint64(first + lane)]
        operand = registers[step.b] & 31
        source, in_range = _source_lane(step.operation, lane, operand, registers[step.c])
        registers[step.result] = sent[source if in_range else lane]
        registers[step.flag] = in_range


@inlined
def _waiting_thread(machine, first, count, low, high):
    """Return one of `count` threads that stopped at a step of a kind in [low, high], or -1."""
    for thread in range(first, first + count):
        if low <= machine.steps[uint64(machine.positions[uint64(thread)])].kind <= high:
            return thread
    return -1


@inlined
def _all_at(machine, first, count, position):
    together = True
    for thread in range(first, first + count):
        together &= machine.positions[uint64(thread)] == position
    return together


@inlined
def _run_warp(machine, threads, sent):
    """Run a warp's threads, in the order given, until each is at a block barrier or has exited."""
    state = machine.state
    state.warp_start = tick(state)
    first = threads[0] & -WARP_SIZE
    while True:
        for lane in range(WARP_SIZE):
            fault = _run_thread(machine, threads[lane])
            if fault != Fault.NONE:
                return fault
        state.thread = _waiting_thread(machine, first, WARP_SIZE, Kind.SHUFFLE, Kind.WARP_BARRIER)
        if state.thread < 0:
            return Fault.NONE
        position = machine.positions[state.thread]
        step = machine.steps[position]
        complete = _all_at(machine, first, WARP_SIZE, position)
        for thread in range(first, first + WARP_SIZE):
            complete &= machine.registers[uint64(thread), step.d] & LOW_WORD == LOW_WORD
        if not complete:
            return Fault.WARP_DIVERGENCE
        if step.kind == Kind.SHUFFLE:
            _shuffle(machine, step, first, sent)  # A shuffle does not order memory.
        else:
            tick(state)


@inlined
def _run_block(machine, thread_order, sent):
    state = machine.state
    state.block_start = tick(state)
    for thread in range(state.threads):
        machine.positions[thread] = -1
        special = (thread, state.threads, state.block, state.blocks, thread % WARP_SIZE)
        for number in range(len(special)):
            machine.registers[thread, number] = special[number]
    while True:
        state.barrier_start = tick(state)
        for warp in range(len(thread_order)):
            fault = _run_warp(machine, thread_order[warp], sent)
            if fault != Fault.NONE:
                return fault
        state.thread = _waiting_thread(machine, 0, state.threads, Kind.BARRIER, Kind.BARRIER)
        if state.thread < 0:
            return Fault.NONE
        if not _all_at(machine, 0, state.threads, machine.positions[state.thread]):
            return Fault.BARRIER_DIVERGENCE


def _compile_run():
    # numba's cache watches only this file, but its key includes the values in a closure.
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    digest = hashlib.sha256(sources).hexdigest()

    @njit(cache=True, _nrt=False)
    def run(states, parts, block_order, thread_order, sent):
        """Run a launch and return its `Fault`. `thread_order` is [warp, lane]."""
        _ = digest
        machine = Machine(states[0], *parts)
        machine.state.launch_start = tick(machine.state)
        for index in range(len(block_order)):
            machine.state.block = block_order[index]
            fault = _run_block(machine, thread_order, sent)
            if fault != Fault.NONE:
                return fault.value
        return Fault.NONE.value

    return run


run = _compile_run()
