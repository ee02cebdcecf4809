import Worker.Shared.Declaration

/-!
Reads the hand-over: hostile bytes in, declarations out.

The format is a list of records, each a tag and its fields. Numbers are LEB128. Records 0 to 15 add
to the tables of names, levels and terms, and may refer only to earlier entries, so terms are
acyclic and work is linear in the input. Records 16 to 20 are declarations; 21 ends the list.

Names 0, 1 and 2 are the roots of the library, the task's context and the file itself. The reader
chooses the last two, and a file may declare names only under its own root. So nothing that an
attempt declares can stand in for a library constant or a kernel built-in, or be skipped because
its name exists. The format cannot express a free variable, metadata or anything `unsafe`.
-/

open Lean

namespace Worker

/-- The declarations of one file, under a root of their own. -/
structure File where
  root : Name
  declarations : Array Declaration := #[]
  byName : Std.HashMap Name Declaration := {}

/-- The declaration that introduces `name`. The recursors `T.rec_1`, `T.rec_2`… come with `T`. -/
def File.find? (file : File) (name : Name) : Option Declaration :=
  file.byName[name]? <|> do
    let .str type last := name | none
    let decl@(.inductDecl ..) ← file.byName[type]? | none
    if last.startsWith "rec_" then some decl else none

namespace Decode

/-- Each entry of a table comes with its depth, which is bounded to protect the stack. -/
structure State where
  position : Nat := 0
  names : Array (Name × Nat)
  levels : Array (Level × Nat) := #[(.zero, 0)]
  terms : Array (Expr × Nat) := #[]
  /-- The greatest depth among the entries that the current record has used. -/
  depth : Nat := 0
  file : File

abbrev M := ReaderT ByteArray (EStateM String State)

def maxDepth := 100000
/-- Below the sizes of the bit fields in which Lean stores indices. -/
def maxIndex := 1000000

def byte : M Nat := do
  let position ← modifyGet fun s => (s.position, { s with position := s.position + 1 })
  let some byte := (← read)[position]? | throw "it ends too early"
  return byte.toNat

def nat (bound := 2 ^ 33) : M Nat := do
  let n ← go 5
  if n < bound then return n else throw "a number is out of range"
where
  go : Nat → M Nat
    | 0 => throw "a number is too long"
    | fuel + 1 => do
      let b ← byte
      if b < 128 then return b else return b - 128 + 128 * (← go fuel)

def bytes : M ByteArray := do
  let size ← nat
  let start ← modifyGet fun s => (s.position, { s with position := s.position + size })
  if start + size > (← read).size then throw "it ends too early"
  return (← read).extract start (start + size)

def string : M String := do
  let some text := String.fromUTF8? (← bytes) | throw "a string is not UTF-8"
  return text

partial def littleEndian (data : ByteArray) (start size : Nat) : Nat :=
  if size = 0 then 0 else if size = 1 then (data.get! start).toNat else
    let half := size / 2
    littleEndian data start half + littleEndian data (start + half) (size - half) <<< (8 * half)

def bigNat : M Nat := do
  let data ← bytes
  return littleEndian data 0 data.size

@[inline] def entry (table : State → Array (α × Nat)) : M α := do
  let index ← nat
  let some (value, depth) := (table (← get))[index]? | throw "an index is out of range"
  if depth ≥ maxDepth then throw "a term is nested too deeply"
  modify fun s => { s with depth := max s.depth (depth + 1) }
  return value

def name : M Name := entry (·.names)
def level : M Level := entry (·.levels)
def term : M Expr := entry (·.terms)

/-- Every item takes at least a byte, so a false count soon meets the end of the input. -/
def list (item : M α) : M (List α) := do
  let mut items := #[]
  for _ in [0:← nat] do items := items.push (← item)
  return items.toList

def binder : M BinderInfo :=
  return [.default, .implicit, .strictImplicit, .instImplicit].getD (← nat 4) .default

def hint : M ReducibilityHints :=
  return match ← nat with | 0 => .opaque | 1 => .abbrev | height + 2 => .regular height.toUInt32

def signature : M ConstantVal := do
  let levelParams ← list name
  return { levelParams, name := ← name, type := ← term }

def inductiveType : M InductiveType :=
  return ⟨← name, ← term, ← list (return ⟨← name, ← term⟩)⟩

def addName (n : Name) : M Unit := modify fun s => { s with names := s.names.push (n, s.depth) }
def addLevel (l : Level) : M Unit := modify fun s => { s with levels := s.levels.push (l, s.depth) }
def addTerm (e : Expr) : M Unit := modify fun s => { s with terms := s.terms.push (e, s.depth) }

def declare (decl : Declaration) : M Unit := do
  let names := (partsOf decl).names
  if names.isEmpty then throw "a declaration declares nothing"
  for name in names do
    unless (← get).file.root.isPrefixOf name do throw "a declaration lies outside the file"
    if (← get).file.byName.contains name then throw "a name is declared twice"
    modify fun s => { s with file.byName := s.file.byName.insert name decl }
  modify fun s => { s with file.declarations := s.file.declarations.push decl }

partial def records : M Unit := do
  modify fun s => { s with depth := 0 }
  match ← byte with
  | 0 => addName (.str (← name) (← string))
  | 1 => addName (.num (← name) (← bigNat))
  | 2 => addLevel (.succ (← level))
  | 3 => addLevel (.max (← level) (← level))
  | 4 => addLevel (.imax (← level) (← level))
  | 5 => addLevel (.param (← name))
  | 6 => addTerm (.bvar (← nat maxIndex))
  | 7 => addTerm (.sort (← level))
  | 8 => addTerm (.const (← name) (← list level))
  | 9 => addTerm (.app (← term) (← term))
  | 10 => addTerm (.lam (← name) (← term) (← term) (← binder))
  | 11 => addTerm (.forallE (← name) (← term) (← term) (← binder))
  | 12 => addTerm (.letE (← name) (← term) (← term) (← term) false)
  | 13 => addTerm (.lit (.natVal (← bigNat)))
  | 14 => addTerm (.lit (.strVal (← string)))
  | 15 => addTerm (.proj (← name) (← nat maxIndex) (← term))
  | 16 => declare (.axiomDecl { toConstantVal := ← signature, isUnsafe := false })
  | 17 => declare (.defnDecl { toConstantVal := ← signature, value := ← term, hints := ← hint, safety := .safe })
  | 18 => declare (.thmDecl { toConstantVal := ← signature, value := ← term })
  | 19 => declare (.opaqueDecl { toConstantVal := ← signature, value := ← term, isUnsafe := false })
  | 20 => declare (.inductDecl (← list name) (← nat maxIndex) (← list inductiveType) false)
  | 21 => if (← get).position == (← read).size then return else throw "bytes follow its end"
  | _ => throw "a record has an unknown tag"
  records

end Decode

def decode (data : ByteArray) (contextRoot root : Name) : Except String File :=
  match Decode.records data { names := #[(.anonymous, 0), (contextRoot, 0), (root, 0)], file := { root } } with
  | .ok _ state => .ok state.file
  | .error cause state => .error s!"{cause} (at byte {state.position})"

end Worker
