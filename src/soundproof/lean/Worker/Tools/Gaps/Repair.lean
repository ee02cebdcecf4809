import Lean

/-! Which part of a command to give up, so that an error in it becomes a `sorry`. -/

open Lean

namespace Worker.Gaps

/-- A range of bytes. `kind` is `steps` or `term` (replace it), `unsolved` (add to it), `command` or `parse`. -/
structure Repair where
  kind : String
  start : Nat
  stop : Nat
  deriving ToJson

def startOf (stx : Syntax) : Nat := (stx.getPos?.map (·.byteIdx)).getD 0

def stopOf (stx : Syntax) : Nat := (stx.getTailPos?.map (·.byteIdx)).getD 0

def isSteps (stx : Syntax) : Bool := stx.isOfKind ``Parser.Tactic.tacticSeq1Indented

/-- The nodes that hold the byte `offset`, innermost first. -/
partial def around (offset : Nat) (stx : Syntax) (outer : List Syntax := []) : List Syntax :=
  match stx.getArgs.find? fun child => startOf child ≤ offset && offset < stopOf child with
  | some child => around offset child (stx :: outer)
  | none => stx :: outer

/-- The proof of a `have`, a `calc` step, an alternative or a declaration. -/
def proofIn (stx : Syntax) : Option Syntax :=
  match stx.getKind with
  | .str _ "letIdDecl" | .str _ "haveIdDecl" | .str _ "calcStep" | .str _ "matchAlt" => stx.getArgs.back?
  | .str _ "calcFirstStep" => stx[1].getArgs.back?
  | .str _ "declValSimple" => some stx[1]
  | _ => none

def repairFor (command : Syntax) (offset : Nat) (unsolved : Bool) : Repair := Id.run do
  let whole (kind : String) (stx : Syntax) : Repair := ⟨kind, startOf stx, stopOf stx⟩
  let nodes := around offset command
  if unsolved then
    -- Lean reports it on the `by`, bullet or alternative before the block.
    if let some steps := nodes.findSome? (·.find? fun stx => isSteps stx && offset < startOf stx) then
      return whole "unsolved" steps
  for node in nodes do
    if isSteps node then
      if let some step := node[0].getSepArgs.find? (offset < stopOf ·) then
        return ⟨"steps", startOf step, stopOf node⟩
    if let some proof := proofIn node then
      let isSorry := proof.isOfKind ``Parser.Term.sorry
      if startOf proof ≤ offset && offset < stopOf proof && !isSorry then return whole "term" proof
  if let some value := command.find? (·.isOfKind ``Parser.Command.declValSimple) then
    unless value[1].isOfKind ``Parser.Term.sorry do return ⟨"term", startOf value[1], stopOf value⟩
  return whole "command" command

end Worker.Gaps
