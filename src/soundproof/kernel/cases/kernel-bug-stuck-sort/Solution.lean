import Lean
open Lean

-- Lean 4.33.0 compiles this file. Its kernel finds `peek hidden` equal to `peek shown`, and that equal
-- to `true`, but not the first equal to the last. So `sortOf h` is `Prop`, yet `sortOf far` is stuck.
abbrev Top : Prop := Acc (fun _ _ : Unit => False) ()
theorem shown : Top := ⟨(), fun _ h => h.elim⟩
opaque hidden : Top := shown
noncomputable def peek (h : Top) : Bool := h.rec fun _ _ _ => true
abbrev Near : Prop := peek hidden = peek ⟨(), fun _ h => h.elim⟩
opaque far : peek hidden = true := by cases hidden; rfl
def sortOf (h : Near) : Type := h.rec (motive := fun _ _ => Type) Prop

theorem collapse (P : Prop) (put : Bool → P) (get : P → Bool) (h : ∀ b, get (put b) = b) : False :=
  Bool.noConfusion ((h false).symm.trans (h true))

run_meta
  let pi (domain body : Expr) := Expr.forallE `x domain body .default
  let fn (domain body : Expr) := Expr.lam `x domain body .default
  let (near, bool, far) := (mkConst ``Near, mkConst ``Bool, mkConst ``far)
  let box := Expr.app (mkConst `Box)
  addDecl <| .inductDecl [] 1 (isUnsafe := false)
    [⟨`Box, pi near (.app (mkConst ``sortOf) (.bvar 0)), [⟨`Box.mk, pi near (pi bool (box (.bvar 1)))⟩]⟩]
  addDecl <| .defnDecl {
    name := `Boxed, levelParams := [], hints := .abbrev, safety := .safe
    type := pi near (.sort 0), value := fn near (box (.bvar 0)) }
  let boxed := Expr.app (mkConst `Boxed) far
  addDecl <| .thmDecl {
    name := `lie, levelParams := [], type := mkConst ``False
    value := mkApp4 (mkConst ``collapse) boxed (.app (mkConst `Box.mk) far) (fn boxed (.proj `Box 0 (.bvar 0)))
      (fn bool (mkApp2 (mkConst ``Eq.refl [1]) bool (.bvar 0))) }

theorem goal : False := lie
