import Lean

/-! Turns a goal with its local context into the text of a theorem that stands alone. No verdict depends on it. -/

open Lean Meta Elab

namespace Worker.Closure

structure Closed where
  /-- It has no free variables. -/
  type : Expr
  /-- The locals that `type` quantifies over, in order. A `let` of data stays a `let`, and is not among them. -/
  arguments : Array Expr := #[]
  deriving Inhabited

def withoutAnnotations (e : Expr) : CoreM Expr :=
  Core.transform e (post := fun e => pure (.done e.consumeMData.consumeTypeAnnotations.headBeta))

/-- A name that can be written, and that none of `taken` has. -/
def freshName (wanted : Name) (isProof : Bool) (taken : Array Name) : Name := Id.run do
  let base := match wanted.eraseMacroScopes with
    | .str .anonymous text =>
      if text == "_" || isProof && wanted.hasMacroScopes && ["a", "x"].contains text then "" else text
    | _ => ""
  let base := if base.isEmpty || base.any (· == '✝') then (if isProof then "h" else "x") else base
  let mut name := Name.mkSimple base
  for i in [1:taken.size + 2] do
    unless taken.contains name do break
    name := .mkSimple s!"{base}_{i}"
  return name

/-- Closes `goal` over the local context: all of it, or with `only`, what `goal` and those terms need.
A local proof becomes a hypothesis, whatever its value. -/
def close (goal : Expr) (only : Option (Array Expr) := none) : MetaM Closed := do
  let locals := (← getLCtx).foldl (init := #[]) (·.push ·)
  let accessible := (locals.map (·.userName)).filter (!·.hasMacroScopes)
  let extra ← (only.getD #[]).mapM instantiateMVars
  let mut type ← instantiateMVars goal
  let mut arguments := #[]
  let mut taken := #[]
  -- From the inside out, so that a name stays with the local that shadows the others.
  for decl in locals.reverse do
    let needed := type.containsFVar decl.fvarId || extra.any (·.containsFVar decl.fvarId)
    unless needed || only.isNone && !decl.isImplementationDetail do continue
    let domain ← instantiateMVars decl.type
    let isProof ← isProp domain
    let own := !decl.userName.hasMacroScopes && !taken.contains decl.userName
    let name := freshName decl.userName isProof (if own then taken else taken ++ accessible)
    taken := taken.push name
    let body := type.abstract #[decl.toExpr]
    if let (some value, false) := (decl.value?, isProof) then
      type := .letE name domain (← instantiateMVars value) body false
    else
      let info := if decl.binderInfo.isInstImplicit then .instImplicit else .default
      type := .forallE name domain body info
      arguments := arguments.push decl.toExpr
  return { type := ← withoutAnnotations type, arguments := arguments.reverse }

/-- Ways to print, from the most readable to the most explicit. -/
def styles : List (List (Name × Bool)) :=
  let plain := [(`pp.proofs, true), (`pp.deepTerms, true), (`pp.funBinderTypes, true), (`pp.letVarTypes, true)]
  let typed := plain ++ [(`pp.coercions.types, true), (`pp.numericTypes, true), (`pp.structureInstanceTypes, true)]
  let explicit := typed ++ [(`pp.explicit, true), (`pp.fieldNotation, false), (`pp.fullNames, true)]
  [plain, plain ++ [(`pp.coercions.types, true)], typed, typed ++ [(`pp.analyze, true)], explicit,
    explicit ++ [(`pp.all, true)]]

def oneLine (e : Expr) : MetaM String := return ((← Meta.ppExpr e).pretty (width := 1000000)).replace "\n" "\n    "

/-- The first `count` binders of `type`, or as many as come before a `let`, and the rest. -/
def printParts (type : Expr) : Nat → MetaM (String × String)
  | count + 1 => do
    let .forallE name domain body info := type | return ("", ← oneLine type)
    let name := freshName name (← isProp domain) ((← getLCtx).foldl (init := #[]) (·.push ·.userName))
    let inside := s!"{name} : {← oneLine domain}"
    let (binders, rest) ← withLocalDecl name info domain fun x => printParts (body.instantiate1 x) count
    return ((if info.isInstImplicit then s!" [{inside}]" else s!" ({inside})") ++ binders, rest)
  | 0 => return ("", ← oneLine type)

/-- Whether `text` elaborates to `type`, up to reducible definitions, instances and proofs. -/
def readsAs (text : String) (type : Expr) : TermElabM Bool := do
  let .ok parsed := Parser.runParserCategory (← getEnv) `term text | return false
  let saved ← saveState
  let same ← tryCatchRuntimeEx (handler := fun _ => pure false) <| withCurrHeartbeats do
    let read ← Term.withoutErrToSorry <| Term.withSynthesize <| Term.elabType parsed
    let read ← instantiateMVars read
    if read.hasMVar || read.hasSorry then return false
    pure (read == type) <||> withTransparency .instances (isDefEq read type)
  saved.restore (restoreInfo := true)
  return same

/-- What follows a theorem's name, as in `.{u} (α : Type u) (a : α) : a = a`. It is read back in the current
environment and scope, so call it where the theorem is to stand. `none` if no way of printing survives that. -/
def signature (closed : Closed) : TermElabM (Option String) := withLCtx {} #[] do
  let type := closed.type
  if type.hasMVar || type.hasFVar || type.hasSorry then return none
  let env ← getEnv
  unless type.getUsedConstants.all env.contains do return none
  let declared ← Term.getLevelNames
  let own := (collectLevelParams {} type).params.toList.filter (!declared.contains ·)
  let levels := if own.isEmpty then "" else ".{" ++ ", ".intercalate (own.map toString) ++ "}"
  for style in styles do
    let set (options : Options) := style.foldl (fun all (name, value) => all.setBool name value) options
    let printed ← tryCatchRuntimeEx (handler := fun _ => pure none) <| withCurrHeartbeats <|
      withOptions (pp.maxSteps.set · 1000000 |> set) (some <$> printParts type closed.arguments.size)
    let some (binders, rest) := printed | continue
    let term := if binders.isEmpty then rest else s!"∀{binders}, {rest}"
    if ← Term.withLevelNames (own ++ declared) (readsAs term type) then return s!"{levels}{binders} : {rest}"
  return none

end Worker.Closure
