import Lean

/-! Lean goes on after an error inside `have`, `·`, a case or one of the goals of `<;>`.
A verdict needs only the first, so we skip the rest. -/

open Lean Elab Tactic

namespace Worker

def stepUnlessFailed : Name := `Worker.stepUnlessFailed

builtin_initialize tacticElabAttribute.addBuiltin stepUnlessFailed stepUnlessFailed fun step => do
  if (← getThe Core.State).messages.hasErrors then
    for goal in ← getUnsolvedGoals do admitGoal goal
  else
    -- The wrapper must not count against `maxRecDepth`.
    withTheReader Core.Context (fun core => { core with currRecDepth := core.currRecDepth - 1 }) (evalTactic step[0])

/-- Syntax that never takes back an error from inside it, as `first` and `try` do. -/
def keepsErrors : NameHashSet :=
  let under (space : Name) (names : List String) := names.map space.str
  [nullKind, groupKind]
    ++ under `Lean ["cdot", "calcTactic", "calcSteps", "calcFirstStep", "calcStep"]
    ++ under `Lean.Parser.Command ["in", "declaration", "theorem", "declValSimple"]
    ++ under `Lean.Parser.Term ["byTactic", "letDecl", "letIdDecl", "haveDecl", "haveIdDecl", "matchAlts", "matchAlt"]
    ++ under `Lean.Parser.Tactic ["tacticSeq", "tacticSeq1Indented", "tacticSeqBracketed", "tacticHave__",
      "tacticHave_", "case", "tacticNext_=>_", "induction", "cases", "inductionAlts", "inductionAlt", "obtain", "match",
      "tactic_<;>_", "allGoals", "paren", "focus"]
  |>.foldl (·.insert ·) {}

/-- Makes a theorem's steps do nothing once an error is certain. Without an error, nothing changes. -/
partial def stopAtFirstError (command : Syntax) : Syntax :=
  command.modifyArgs (·.map visit)
where
  visit (stx : Syntax) : Syntax :=
    if !keepsErrors.contains stx.getKind then stx else
    let stx := stx.modifyArgs (·.map visit)
    -- Every second child is a separator.
    let wrap (at' : Nat) := stx.modifyArg at' fun steps => steps.setArgs <| (Array.range steps.getNumArgs).map fun i =>
      if i % 2 == 1 then steps[i] else mkNode stepUnlessFailed #[steps[i]]
    if stx.isOfKind ``Parser.Tactic.tacticSeq1Indented then wrap 0
    else if stx.isOfKind ``Parser.Tactic.tacticSeqBracketed then wrap 1
    else if stx.isOfKind ``Parser.Tactic.«tactic_<;>_» then stx.setArg 2 (mkNode stepUnlessFailed #[stx[2]])
    else stx

end Worker
