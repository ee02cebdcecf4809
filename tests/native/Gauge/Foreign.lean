module

public import Gauge.Base
public meta import Lean.Meta.Basic

/-! Tactic code beside an initializer that the interpreter never runs. -/

meta builtin_initialize noteInitializer "Gauge.Foreign"

public meta def normalForm (term : Lean.Expr) : Lean.MetaM Lean.Expr := do
  Lean.Meta.whnfD (← Lean.Meta.inferType term)
