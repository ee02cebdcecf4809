import Worker.Shared.Declaration

/-! States that a challenge is false: no filling of its holes makes all of its theorems true. -/

open Lean

namespace Worker.Milestones

/-- Unfolds the definitions that rest on a hole, so that the holes themselves show. `own` finds the challenge's
declarations. -/
partial def exposeHoles (own : Name → Option Declaration) (holes : Array Name) (e : Expr) : Expr :=
  if holes.isEmpty then e else e.replace fun e => do
    let .const name levels := e | none
    let { names := [_], levelParams, terms := [_, value], .. } := partsOf (← own name) | none
    guard (!holes.contains name)
    let exposed := exposeHoles own holes (value.instantiateLevelParams levelParams levels)
    guard ((constantsIn [exposed]).any holes.contains)
    return exposed

/-- Makes a variable of each hole in `statement`. Of two holes, one whose type names the other goes inside. -/
partial def forAllHoles (own : Name → Option Declaration) (holes : Array Name) (statement : Expr) : Expr := Id.run do
  let typeOf (use : Expr) : Expr :=
    let parts := ((own use.constName!).map partsOf).getD { kind := "" }
    exposeHoles own holes (parts.terms.head!.instantiateLevelParams parts.levelParams use.constLevels!)
  let uses := holes.filterMap fun hole => statement.find? (·.isConstOf hole)
  let some use := uses.find? (fun use => uses.all fun other => !use.occurs (typeOf other)) | return statement
  let x := Expr.fvar ⟨`hole⟩
  let body := (statement.replace fun e => if e == use then some x else none).abstract #[x]
  return forAllHoles own holes (.forallE `hole (typeOf use) body .default)

/-- The theorems are claimed in all universes, so a refutation in one is enough. There is a negation for each of
a few choices. -/
def negations (own : Name → Option Declaration) (theorems : Array ConstantVal) (holes : Array Name) : List Expr :=
  let count := theorems.foldl (max · ·.levelParams.length) 0
  let mixed : List (Nat → Nat) := (List.range (2 ^ min count 3)).map fun bits i => (bits >>> min i 2) % 2
  let choices : List (Nat → Nat) := if count == 0 then mixed else mixed ++ [fun _ => 2]
  choices.map fun choice =>
    let claims := theorems.map fun (v : ConstantVal) =>
      let levels := (List.range v.levelParams.length).map fun i => Level.ofNat (choice i)
      exposeHoles own holes (v.type.instantiateLevelParams v.levelParams levels)
    forAllHoles own holes (claims.foldr (.forallE `claim · · .default) (mkConst ``False))

def negationName (index : Nat) : Name := .mkSimple s!"soundproofNegation{index}"

end Worker.Milestones
