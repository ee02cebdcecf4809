import Worker.Prover.Reading

/-! Puts a proof that comes without its theorem in place of the challenge's. Lean's parser decides whether it is a
term or tactics, at which column its first line belongs, and where it ends. -/

open Lean Elab

namespace Worker.BareProof

open Outline

/-- The command that states the challenge's one theorem, without its proof. -/
structure Frame where
  before : String
  /-- What joins a term to `before`. -/
  assign : String := " :="
  /-- The rest of a `mutual` block, or of a project's own command. -/
  after : String
  /-- How far to move the proof's lines to the right, so that they lie inside the theorem. -/
  shift : Nat

def frameOf (challenge : Posed) : Option Frame := do
  let #[target] := challenge.targets | none
  let entry ← challenge.entries.back?
  let around (start valueAt stop : Nat) : Frame :=
    { before := challenge.source entry.start valueAt, shift := (challenge.lines.toPosition ⟨start⟩).column + 2
      after := if stop < entry.stop then "\n" ++ challenge.source stop entry.stop else "" }
  match entry.declarations.find? fun named => qualify (nameFrom entry.scope) (nameFrom named.name) == target with
  | some named => if named.valueAt < named.stop then return around named.start named.valueAt named.stop
  | none => pure ()
  let (start, stop) ← entry.hole
  return { around entry.start start stop with assign := "" }

/-- One way to put a range of the attempt into the frame. -/
structure Layout where
  joint : String
  /-- The column for the first line. Stripping a reply takes the indentation from that line alone. -/
  column : Nat
  start : Nat
  stop : Nat
  deriving Inhabited

/-- What the parser makes of a layout. -/
structure Parsed where
  /-- Without the text that the model ran on into. -/
  layout : Layout
  command : Syntax
  complete : Bool
  /-- The offset in the attempt at which the parser stopped. -/
  reach : Nat
  deriving Inhabited

structure Problem where
  state : Command.State
  frame : Frame
  attempt : Submitted

def Problem.pieces (problem : Problem) (layout : Layout) : Array Piece := Id.run do
  let { frame, attempt, .. } := problem
  let mut pieces : Array Piece := #[{ text := s!"{frame.before}{layout.joint}\n{spaces (frame.shift + layout.column)}" }]
  let mut start := layout.start
  for offset in [layout.start + 1:layout.stop] do
    if attempt.bytes.get! (offset - 1) == 10 && attempt.bytes.get! offset != 10 then
      pieces := (pieces.push (attempt.piece start offset)).push { text := spaces frame.shift }
      start := offset
  return (pieces.push (attempt.piece start layout.stop)).push { text := frame.after }

def Problem.parse (problem : Problem) (layout : Layout) : Parsed :=
  let reading : Reading := { pieces := problem.pieces layout }
  let input := inputOfText reading.text
  let parsed := runParser (Parser.andthenFn Parser.whitespace Parser.topLevelCommandParserFn) input problem.state 0
  let command := if parsed.stxStack.isEmpty then .missing else parsed.stxStack.back
  let reach := (reading.locate parsed.pos.byteIdx (nearest := true)).getD layout.start
  let ends := reach ≥ layout.stop || indentAt problem.attempt.bytes reach == some 0 ||
    startsCommand input problem.state parsed.pos.byteIdx
  let complete := parsed.allErrors.isEmpty && reach > layout.start && ends
  { layout := if complete then { layout with stop := reach } else layout, command, complete, reach }

/-- Whether a `by` has lost its tactics to the block around it, as it does when its line is moved too far right. -/
def Parsed.hasEmptyBlock (parsed : Parsed) : Bool :=
  Option.isSome <| parsed.command.find? fun stx =>
    stx.isOfKind ``Parser.Term.byTactic && stx[1].getPos?.isNone && stopOf stx < stopOf parsed.command

/-- The columns at which the first line may belong, the likeliest first. -/
def columns (first : Token) (own : Nat) (later : Array Token) (isBullet : Bool) : List Nat :=
  let (deeper, rest) := ((later.toList.filter (·.start > first.start)).filterMap (·.indent)).span (· > own)
  -- A later line at the same column shows that nothing was stripped, unless it may be text that the model ran on into.
  let distinct := if own > 0 && rest.head? == some own then [] else (deeper.eraseDups.toArray.qsort (· < ·)).toList.take 2
  (distinct.map (fun column => if isBullet then max own (column - 2) else column) ++ [own]).eraseDups

/-- The best of some layouts. It parses no more of them once one has read the whole attempt. -/
def Problem.best (problem : Problem) (layouts : List Layout) : Parsed := Id.run do
  let rank (parsed : Parsed) := if !parsed.complete then 0 else if parsed.hasEmptyBlock then 1 else 2
  let mut best := problem.parse layouts.head!
  for layout in layouts.tail do
    if rank best == 2 && best.reach ≥ layout.stop then break
    let other := problem.parse layout
    if rank other > rank best || rank other == rank best && other.reach > best.reach then best := other
  return best

/-- Whether a word can mean something as a term: a constant, or a name that the theorem or the proof has used. -/
def Problem.knows (problem : Problem) (command word : Syntax) : IO Bool := do
  let earlier (stx : Syntax) := (stx.find? fun other =>
    other.isIdent && other.getId.getRoot == word.getId.getRoot && other.getPos? != word.getPos?).isSome
  let isLocal := word.getId.getRoot == `this || earlier command || problem.state.scopes.head!.varDecls.any (earlier ·.raw)
  return isLocal || (← meanings problem.state word.getId) > 0

def offsetOf : Setback → Option Nat
  | .parse offset | .elaborate offset => some offset
  | .mismatch => none

/-- The longest beginning of the attempt that is a complete proof and ends where the model may have run on. -/
def Problem.shortened (problem : Problem) (chosen : Parsed) (layouts : List Layout) (isTerm : Bool) : Option Parsed := do
  let { attempt, state, .. } := problem
  let input := inputOfText attempt.text
  let startsParagraph (offset : Nat) := offset ≥ 2 && attempt.bytes.get! (offset - 2) == 10
  -- A comment is a token only if it is a docstring or is never closed.
  let cuts := attempt.tokens.toList.filter fun { start, indent, .. } =>
    chosen.layout.start < start && start < chosen.layout.stop && (slice attempt.bytes start (start + 2) == "/-" ||
      indent == some 0 && (chosen.layout.column > 0 || (isTerm || !chosen.complete) && startsParagraph start ||
        startsCommand input state start))
  -- After a complete proof, all that follows the first cut has been taken for a part of it.
  -- The parser stops before a token that is followed by an unclosed comment, so one later cut is tried too.
  let (read, unread) := cuts.partition (·.start ≤ chosen.reach)
  (if chosen.complete then read.take 8 else unread.take 1 ++ read.reverse.take 8).findSome? fun cut =>
    (some (problem.best (layouts.map ({ · with stop := cut.start })))).filter (·.complete)

/-- The readings of an attempt that has a token, after the challenge's text `lead` that led to `state`. -/
def readings (state : Command.State) (lead : String) (frame : Frame) (attempt : Submitted) : IO (List Reading) := do
  let problem : Problem := { state, frame, attempt }
  let begins (token : Token) (word : String) :=
    token.name.isAnonymous && slice attempt.bytes token.start (token.start + word.utf8ByteSize) == word
  let assigned := begins attempt.tokens[0]! ":=" && attempt.tokens.size > 1
  let first := attempt.tokens[if assigned then 1 else 0]!
  let own := ((FileMap.ofString attempt.text).toPosition ⟨first.start⟩).column
  let layouts (joint : String) (columns : List Nat) :=
    columns.map fun column => { joint, column, start := first.start, stop := attempt.bytes.size : Layout }
  let second := attempt.tokens.find? fun token => token.start > first.start && token.indent.isSome
  -- A first line that ends in `by` must stay to the left of the block that it opens.
  let blockAt : Option Nat := do
    let next ← second
    let last ← (attempt.tokens.filter (·.start < next.start)).back?
    guard (begins last "by")
    next.indent
  let aligned := (columns first own attempt.tokens (begins first "·" || begins first ". ")).filter fun column =>
    column == own || blockAt.all (column < ·)
  let isEquations := begins first "|" || begins first "where"
  let asTerm := layouts (if isEquations then "" else frame.assign) (own :: aligned.erase own)
  let asTactics := layouts (frame.assign ++ " by") aligned
  let reading (parsed : Parsed) (mends : Setback → Bool := fun _ => true) : Reading :=
    { pieces := #[{ text := lead : Piece }] ++ problem.pieces parsed.layout, mends }
  let shortened (chosen : Parsed) (layouts : List Layout) (isTerm : Bool) : List Reading :=
    (problem.shortened chosen layouts isTerm).toList.map fun short =>
      reading short fun setback => (offsetOf setback).any fun offset => !chosen.complete || isTerm || offset ≥ short.reach
  if assigned || isEquations || begins first "by " || begins first "by\n" then
    let term := problem.best asTerm
    return reading term :: shortened term asTerm (isTerm := !begins first "by")
  let likeliest := problem.parse asTactics.head!
  -- Lean would take a misspelt tactic for a term, or for an argument of the line above, and blame something else.
  let misspelt ← (unknownTactic? likeliest.command).toList.anyM fun word => return !(← problem.knows likeliest.command word)
  let whole := likeliest.complete && likeliest.reach ≥ attempt.bytes.size && !likeliest.hasEmptyBlock
  let tactics := if whole then likeliest else problem.best asTactics
  if tactics.complete && (likeliest.complete || !misspelt) then
    -- Some words, such as `absurd` and `rfl`, are both tactics and constants.
    let endsInTerm := (unknownTactic? likeliest.command).isSome
    let inFirstLine (setback : Setback) := (offsetOf setback).any fun offset =>
      endsInTerm || second.all (offset < ·.start)
    let mut others := []
    if endsInTerm || (← meanings state first.name) > 0 then others := [problem.best asTerm]
    if likeliest.complete && tactics.layout.column != own && (← meanings state ((second.map (·.name)).getD .anonymous)) > 0 then
      others := others ++ [problem.parse { tactics.layout with column := own }]
    let differing := others.filter fun other => other.complete && !other.command.structEq tactics.command
    return reading tactics :: differing.map (reading · inFirstLine) ++ shortened tactics asTactics false
  let term := problem.best asTerm
  let isTerm := !misspelt && (term.reach > tactics.reach || term.complete && term.reach == tactics.reach)
  let others := if misspelt then [tactics, term] else if isTerm then [] else [term]
  let chosen := if misspelt then likeliest else if isTerm then term else tactics
  return reading chosen :: (others.filter (·.complete)).map (reading ·) ++
    shortened (if misspelt then likeliest else tactics) asTactics false ++ shortened term asTerm true

end Worker.BareProof
