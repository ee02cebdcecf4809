import Lean

/-! Stand-ins for the commands that Mathlib adds to Lean. -/

open Lean Elab

syntax (name := lemma) declModifiers group("lemma " declId declSig declVal) : command

@[macro «lemma»] def lemmaAsTheorem : Macro := fun command =>
  let body := (command[1].setArg 0 (mkAtomFrom command[1][0] "theorem")).setKind ``Parser.Command.theorem
  return (command.setArg 1 body).setKind ``Parser.Command.declaration

elab "#help " topic:ident : command => logInfo m!"There is no help on {topic}."

syntax (name := to_additive) "to_additive" : attr

-- It declares a second name that the source does not spell: `add_x` for `mul_x`, with the same statement.
initialize registerBuiltinAttribute {
  name := `to_additive, descr := "Copies a theorem."
  add := fun name _ _ => do
    let .thmInfo info ← getConstInfo name | throwError "not a theorem"
    let copy := name.getPrefix.str (name.getString!.replace "mul" "add")
    addDecl (.thmDecl { info with name := copy, all := [copy] }) }

namespace Mathlike

scoped notation:max n "⁺" => (n + 1)

end Mathlike
