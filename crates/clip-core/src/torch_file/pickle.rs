//! Reads a pickle into a graph of inert nodes. Calls are recorded and never made.
//!
//! Nodes refer to each other by index, so sharing copies nothing and no depth of nesting or cycle causes recursion.

use std::collections::HashMap;

/// Each operation adds at most three nodes and one memo entry. A state dict takes about 40 for each tensor.
const MAX_OPERATIONS: usize = 2_000_000;
const MAX_OPEN_MARKS: usize = 1000;

pub(super) type Id = usize;
type Result<T> = std::result::Result<T, String>;

pub(super) enum Node {
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text(String),
    /// A tuple, a list or a set.
    Sequence(Vec<Id>),
    /// Keys and values in turn.
    Dict(Vec<Id>),
    /// A class or a function, by its two names.
    Global(Id, Id),
    /// PyTorch's reference to a storage.
    Persistent(Id),
    /// What a call would have made. An `OrderedDict` has items; most other objects have a state.
    Object {
        class: Id,
        arguments: Id,
        state: Option<Id>,
        items: Vec<Id>,
    },
    /// None, bytes, or an integer beyond 64 bits.
    Opaque,
}

/// All the nodes, and the root.
pub(super) fn parse(bytes: &[u8]) -> Result<(Vec<Node>, Id)> {
    let mut machine = Machine { rest: bytes, ..Machine::default() };
    for _ in 0..MAX_OPERATIONS {
        let position = bytes.len() - machine.rest.len();
        match machine.step() {
            Ok(None) => {}
            Ok(Some(root)) => return Ok((machine.nodes, root)),
            Err(cause) => return Err(format!("{cause} at byte {position}")),
        }
    }
    Err(format!("it has over {MAX_OPERATIONS} operations"))
}

#[derive(Default)]
struct Machine<'a> {
    rest: &'a [u8],
    nodes: Vec<Node>,
    stack: Vec<Id>,
    /// Heights of the stack.
    marks: Vec<usize>,
    memo: HashMap<u64, Id>,
}

impl<'a> Machine<'a> {
    /// One operation, under its name in Python's `pickletools`. Gives the root after the last.
    fn step(&mut self) -> Result<Option<Id>> {
        let [opcode] = self.array()?;
        match opcode {
            b'.' => return self.pop().map(Some), // STOP
            0x80 => _ = self.take(1)?,           // PROTO
            0x95 => _ = self.take(8)?,           // FRAME
            b'0' => _ = self.pop()?,             // POP
            b'1' => _ = self.pop_to_mark()?,     // POP_MARK
            b'(' if self.marks.len() == MAX_OPEN_MARKS => return Err("it is nested too deeply".into()),
            b'(' => self.marks.push(self.stack.len()),    // MARK
            b'q' | b'r' | 0x94 => self.remember(opcode)?, // BINPUT, LONG_BINPUT, MEMOIZE
            b'h' | b'j' => self.recall(opcode)?,          // BINGET, LONG_BINGET
            b'a' => self.pop_many(1).and_then(|items| self.extend(items))?, // APPEND
            b's' => self.pop_many(2).and_then(|items| self.extend(items))?, // SETITEM
            // APPENDS, SETITEMS, ADDITEMS
            b'e' | b'u' | 0x90 => self.pop_to_mark().and_then(|items| self.extend(items))?,
            b'b' => self.build()?, // BUILD
            _ => {
                let node = self.node(opcode)?;
                let id = self.add(node);
                self.stack.push(id);
            }
        }
        Ok(None)
    }

    /// The operations that make a new value.
    fn node(&mut self, opcode: u8) -> Result<Node> {
        let text = |bytes: &[u8]| Node::Text(String::from_utf8_lossy(bytes).into());
        Ok(match opcode {
            b'N' => Node::Opaque,                                                      // NONE
            0x88 | 0x89 => Node::Bool(opcode == 0x88),                                 // NEWTRUE, NEWFALSE
            b'K' => Node::Integer(self.unsigned(1)? as i64),                           // BININT1
            b'M' => Node::Integer(self.unsigned(2)? as i64),                           // BININT2
            b'J' => signed(self.take(4)?),                                             // BININT
            0x8a => signed(self.counted(1)?),                                          // LONG1
            b'G' => Node::Float(f64::from_be_bytes(self.array()?)),                    // BINFLOAT
            0x8c | b'U' => text(self.counted(1)?), // SHORT_BINUNICODE, SHORT_BINSTRING
            b'X' | b'T' => text(self.counted(4)?), // BINUNICODE, BINSTRING
            b'C' => self.counted(1).map(|_| Node::Opaque)?, // SHORT_BINBYTES
            b'B' => self.counted(4).map(|_| Node::Opaque)?, // BINBYTES
            b')' | b']' | 0x8f => Node::Sequence(Vec::new()), // EMPTY_TUPLE, EMPTY_LIST, EMPTY_SET
            b't' | 0x91 => Node::Sequence(self.pop_to_mark()?), // TUPLE, FROZENSET
            0x85..=0x87 => Node::Sequence(self.pop_many(usize::from(opcode - 0x84))?), // TUPLE1 to TUPLE3
            b'}' => Node::Dict(Vec::new()),        // EMPTY_DICT
            b'Q' => Node::Persistent(self.pop()?), // BINPERSID
            0x93 => self.pop_many(2).map(|names| Node::Global(names[0], names[1]))?, // STACK_GLOBAL
            // GLOBAL
            b'c' => {
                let (module, name) = (text(self.line()?), text(self.line()?));
                Node::Global(self.add(module), self.add(name))
            }
            // REDUCE, NEWOBJ
            b'R' | 0x81 => {
                let (arguments, class) = (self.pop()?, self.pop()?);
                Node::Object { class, arguments, state: None, items: Vec::new() }
            }
            _ => return Err(format!("operation {opcode:#04x} is not supported")),
        })
    }

    fn add(&mut self, node: Node) -> Id {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    fn remember(&mut self, opcode: u8) -> Result<()> {
        let key = match opcode {
            b'q' => self.unsigned(1)?,
            b'r' => self.unsigned(4)?,
            _ => self.memo.len() as u64,
        };
        self.memo.insert(key, self.top()?);
        Ok(())
    }

    fn recall(&mut self, opcode: u8) -> Result<()> {
        let key = self.unsigned(if opcode == b'h' { 1 } else { 4 })?;
        self.stack.push(*self.memo.get(&key).ok_or("it refers to a value that it never stored")?);
        Ok(())
    }

    fn extend(&mut self, new: Vec<Id>) -> Result<()> {
        let top = self.top()?;
        let (Node::Sequence(items) | Node::Dict(items) | Node::Object { items, .. }) = &mut self.nodes[top] else {
            return Err("it adds items to a value that holds none".into());
        };
        items.extend(new);
        Ok(())
    }

    fn build(&mut self) -> Result<()> {
        let (new, top) = (self.pop()?, self.top()?);
        let Node::Object { state, .. } = &mut self.nodes[top] else {
            return Err("it gives a state to a value that is no object".into());
        };
        *state = Some(new);
        Ok(())
    }

    fn top(&self) -> Result<Id> {
        Ok(*self.stack.last().ok_or("a value is missing")?)
    }

    fn pop(&mut self) -> Result<Id> {
        Ok(self.pop_many(1)?[0])
    }

    fn pop_many(&mut self, count: usize) -> Result<Vec<Id>> {
        let start = self.stack.len().checked_sub(count).ok_or("a value is missing")?;
        Ok(self.stack.split_off(start))
    }

    fn pop_to_mark(&mut self) -> Result<Vec<Id>> {
        let start = self.marks.pop().filter(|&start| start <= self.stack.len()).ok_or("a mark is missing")?;
        Ok(self.stack.split_off(start))
    }

    fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        Ok(self.rest.split_off(..count).ok_or("it is cut off")?)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.take(N).map(|bytes| std::array::from_fn(|index| bytes[index]))
    }

    fn unsigned(&mut self, bytes: usize) -> Result<u64> {
        Ok(self.take(bytes)?.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    /// Bytes that follow their number, which itself takes `prefix` bytes.
    fn counted(&mut self, prefix: usize) -> Result<&'a [u8]> {
        let count = self.unsigned(prefix)?;
        self.take(count as usize)
    }

    fn line(&mut self) -> Result<&'a [u8]> {
        let length = self.rest.iter().position(|&byte| byte == b'\n').ok_or("it is cut off")?;
        Ok(&self.take(length + 1)?[..length])
    }
}

/// Little-endian two's complement.
fn signed(bytes: &[u8]) -> Node {
    if bytes.len() > size_of::<i64>() {
        return Node::Opaque;
    }
    let sign = -i64::from(bytes.last().is_some_and(|&byte| byte >= 0x80));
    Node::Integer(bytes.iter().rfold(sign, |value, &byte| value << 8 | i64::from(byte)))
}
