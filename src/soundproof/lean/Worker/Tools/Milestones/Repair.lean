import Worker.Prover.Elaborate

/-! Blanks the lines of a proof that do not parse, so that the steps after them are still read. -/

open Lean Elab

namespace Worker.Milestones

def parseAt (input : Parser.InputContext) (state : Command.State) (parser : Parser.ModuleParserState) :=
  let scope := state.scopes.head!
  Parser.parseCommand input
    { env := state.env, options := scope.opts, currNamespace := scope.currNamespace, openDecls := scope.openDecls }
    parser {}

def indentOf (line : String) : Nat := (line.toList.takeWhile (· == ' ')).length

def inputOf (lines : Array String) := Parser.mkInputContext ("\n".intercalate lines.toList) "Submission.lean"

/-- The index of the line where the command at `parser` stops parsing, be it by ending too early. -/
def badLine (input : Parser.InputContext) (state : Command.State) (parser : Parser.ModuleParserState) : Option Nat :=
  let (_, next, errors) := parseAt input state { parser with recovering := false }
  (errors.toList.getLast?.map (·.pos.line - 1)) <|> do
    let place := input.fileMap.toPosition next.pos
    let error ← (parseAt input state next).2.2.toList.head?
    guard (place.column > 0 && error.pos == place)
    return place.line - 1

/-- Ways to make a line a failing step, those that keep the most first. -/
def cuts (line : String) : List String :=
  let upTo (mark rest : String) := match line.splitOn mark with
    | kept :: _ :: _ => [kept ++ mark ++ rest]
    | _ => []
  upTo ":= by" " fail" ++ upTo ":=" " sorry" ++ upTo "=>" " fail" ++ upTo "·" " fail" ++
    if indentOf line == 0 then [] else ["".pushn ' ' (indentOf line) ++ "fail"]

/-- `lines` with the one at `index` replaced, and without those that continue it. -/
def replaceLine (lines : Array String) (index : Nat) (line : String) : Array String := Id.run do
  let depth := indentOf line + if (line.splitOn "·").length > 1 then 2 else 0
  let mut lines := lines.set! index line
  for later in [index + 1 : lines.size] do
    if indentOf lines[later]! ≤ depth && indentOf lines[later]! < lines[later]!.length then break
    lines := lines.set! later ""
  return lines

/-- Mends the theorem at `parser`. The text before it stays as it is, so that positions hold. -/
def repair (lines : Array String) (state : Command.State) (parser : Parser.ModuleParserState) : Array String := Id.run do
  let mut lines := lines
  let start := (inputOf lines).fileMap.toPosition parser.pos
  let first := if start.column ≤ indentOf (lines.getD (start.line - 1) "") then start.line - 1 else start.line
  for _ in [0:32] do
    let some bad := badLine (inputOf lines) state parser | break
    -- A bracket left open is noticed only on a later line.
    let suspects := (List.range (min (bad + 1) lines.size)).reverse.filter fun i =>
      i ≥ first && indentOf lines[i]! < lines[i]!.length
    let tries := (suspects.take 6).flatMap fun i => (cuts lines[i]!).map (i, ·)
    let gains (mended : Array String) := (badLine (inputOf mended) state parser).all (· > bad)
    let some better := tries.findSome? (fun (i, line) => (some (replaceLine lines i line)).filter gains) | break
    lines := better
  return lines

end Worker.Milestones
