import Worker.Prover.Elaborate

/-! Copies an attempt's declarations into the challenge's environment, so that both versions of a name can be
spoken of at once. The attempt's attributes, instances and syntax stay behind. -/

open Lean Meta

namespace Worker.Bridge

def plainName (name : Name) : Name := privateToUserName? name |>.getD name

/-- Runs `action` on `env` with no limit on heartbeats: each step of a search sets its own. -/
def runIn (env : Environment) (action : MetaM α) : IO (α × Environment) := do
  let options := maxHeartbeats.set {} 0
  let (result, state, _) ← action.toIO { fileName := "", fileMap := default, maxHeartbeats := 0, options } { env }
  return (result, state.env)

/-- The declarations under `roots` that `env` adds to `base`, each after those it uses. -/
partial def inOrder (base env : KernelEnv) (roots : List Name) : Array Declaration :=
  ((roots.forM visit).run ({}, #[])).2.2
where
  visit (name : Name) : StateM (NameHashSet × Array Declaration) Unit := do
    if (base.find? name).isSome then return
    let some decl := declarationOf env name | return
    if (← get).1.contains (nameOf decl) then return
    modify fun (seen, order) => (seen.insert (nameOf decl), order)
    (constantsIn (partsOf decl).terms).forM visit
    modify fun (seen, order) => (seen, order.push decl)

def ownDeclarations (base : KernelEnv) (env : Environment) : Array Declaration :=
  inOrder base (kernelEnv env) ((addedNames base (kernelEnv env)).toArray.qsort Name.lt).toList

/-- The names of `decls` that rest on a constant that is `bad`. -/
def tainted (decls : Array Declaration) (bad : Name → Bool) : NameHashSet :=
  decls.foldl (init := {}) fun found decl =>
    let parts := partsOf decl
    if (parts.names.toArray ++ constantsIn parts.terms).any (fun n => bad n || found.contains n) then
      parts.names.foldl (·.insert ·) found
    else found

abbrev Renaming := Std.HashMap Name Name

partial def Renaming.term (r : Renaming) (e : Expr) : Expr :=
  e.replace fun
    | .const n levels => r[n]?.map (.const · levels)
    | .proj n i s => some (.proj (r.getD n n) i (Renaming.term r s))
    | _ => none

def Renaming.declaration (r : Renaming) (decl : Declaration) : Declaration :=
  let name (n : Name) := r.getD n n
  match decl with
  | .axiomDecl v => .axiomDecl { v with name := name v.name, type := r.term v.type }
  | .defnDecl v =>
    .defnDecl { v with name := name v.name, type := r.term v.type, value := r.term v.value, all := [name v.name] }
  | .thmDecl v =>
    .thmDecl { v with name := name v.name, type := r.term v.type, value := r.term v.value, all := [name v.name] }
  | .opaqueDecl v =>
    .opaqueDecl { v with name := name v.name, type := r.term v.type, value := r.term v.value, all := [name v.name] }
  | .inductDecl levels params types _ =>
    .inductDecl levels params (isUnsafe := false) <| types.map fun type =>
      ⟨name type.name, r.term type.type, type.ctors.map fun c => ⟨name c.name, r.term c.type⟩⟩
  | other => other

/-- `r`, with the names of `decl` sent to `names`. A nested inductive type has further recursors. -/
def Renaming.extend (r : Renaming) (decl : Declaration) (names : List Name) : Renaming :=
  let nested := if decl matches .inductDecl .. then (List.range 8).map (s!"rec_{· + 1}") else []
  let pairs := (partsOf decl).names.zip names ++ nested.map fun s => ((nameOf decl).str s, names.head!.str s)
  pairs.foldl (fun r (a, b) => r.insert a b) r

/-- Whether the attempt's `own` is the challenge's `original`, names apart. -/
def isSame (r : Renaming) (own original : Declaration) : Bool := Id.run do
  let (a, b) := (partsOf own, partsOf original)
  unless a.kind == b.kind && a.levelParams.length == b.levelParams.length do return false
  if (a.kind == "axiom" || a.kind == "opaque") && plainName (nameOf own) != plainName (nameOf original) then
    return false
  let r := r.extend own b.names
  let pairs := (a.terms.zip b.terms).take (if a.kind == "theorem" then 1 else a.terms.length)
  return pairs.all fun (x, y) => (r.term x).instantiateLevelParams a.levelParams (b.levelParams.map .param) == y

#lean_version 18
#before def allowEquations (_ : Name) : CoreM Unit := pure ()
#since def allowEquations (name : Name) : CoreM Unit := enableRealizationsForConst name

/-- A definition, with the equation that unfolds it once if it is recursive. -/
structure Definition where
  name : Name
  recursion : Option Name
  deriving Inhabited

/-- The definitions that an author wrote. It adds their equations to the environment. -/
def definitions (decls : Array Declaration) : MetaM (Array Definition) :=
  decls.filterMapM fun decl => do
    let .defnDecl v := decl | return none
    let env ← getEnv
    if (plainName v.name).isInternalDetail || isAuxRecursor env v.name || isNoConfusion env v.name ||
      env.isProjectionFn v.name || (← isMatcher v.name) || (← isInstance v.name) then return none
    let helpers := ["noConfusionType", "ctorIdx", "toCtorIdx", "ctorElimType", "ctorElim", "elim"]
    if helpers.any (v.name == v.name.getPrefix.str ·) then return none
    return some ⟨v.name, ← try getUnfoldEqnFor? v.name catch _ => pure none⟩

/-- What an attempt brings beyond the challenge, under the names of the copies. -/
structure Adopted where
  names : Renaming := {}
  definitions : Array Definition := #[]
  predicates : Array Name := #[]
  /-- Its finished theorems, those that no other uses first. -/
  theorems : Array Name := #[]

def copyRoot : Name := `soundproofAttempt

def isPredicate : Declaration → Bool
  | .inductDecl _ _ [type] _ => type.type.getForallBody.isProp
  | _ => false

def adopt (base : KernelEnv) (attempt : Environment) (axioms : Array Name) : MetaM Adopted := do
  let originals := ownDeclarations base (← getEnv)
  let unfinished := tainted originals (· == ``sorryAx)
  let originals := originals.filter fun decl => !unfinished.contains (nameOf decl)
  let written := ownDeclarations base attempt
  let (defined, attempt) ← runIn attempt (definitions written)
  let isForbidden (n : Name) := (attempt.find? n matches some (.axiomInfo _)) && !axioms.contains (plainName n)
  let unsound := tainted written isForbidden
  let isStatement (n : Name) := !(plainName n).isInternalDetail && !isReservedName attempt n && !unsound.contains n
  let stated := (written.map nameOf).filter isStatement
  let roots := stated ++ defined.filterMap (·.recursion)
  let mut adopted : Adopted := {}
  let mut used : NameHashSet := {}
  for decl in inOrder base (kernelEnv attempt) roots.toList do
    let name := nameOf decl
    let same := originals.filter (isSame adopted.names decl)
    if let some original := same.find? (fun d => plainName (nameOf d) == plainName name) <|> same[0]? then
      adopted := { adopted with names := adopted.names.extend decl (partsOf original).names }
      continue
    let names := adopted.names.extend decl ((partsOf decl).names.map (copyRoot.appendCore ·))
    let copy := names.getD name name
    adopted := { adopted with names }
    withOptions (debug.skipKernelTC.set · true) <| addDecl (names.declaration decl)
    if let some info := Match.Extension.getMatcherInfo? attempt name then Match.addMatcherInfo copy info
    if isAuxRecursor attempt name then modifyEnv (markAuxRecursor · copy)
    if decl matches .defnDecl _ then
      let (status, _) ← runIn attempt (getReducibilityStatus name)
      let isRecursive := defined.any fun d => d.name == name && d.recursion.isSome
      if isRecursive then setReducibilityStatus copy .irreducible
      else unless defined.any (·.name == name) do setReducibilityStatus copy status
    allowEquations copy
    if isPredicate decl then adopted := { adopted with predicates := adopted.predicates.push copy }
    if stated.contains name && !(decl matches .axiomDecl _) && (← isProp (← getConstInfo copy).type) then
      used := (constantsIn (partsOf decl).terms).foldl (fun s n => s.insert (names.getD n n)) used
      adopted := { adopted with theorems := adopted.theorems.push copy }
  let renamed (n : Name) := adopted.names.getD n n
  let (lemmas, results) := adopted.theorems.reverse.partition used.contains
  let copies := defined.map fun d => ({ name := renamed d.name, recursion := d.recursion.map renamed } : Definition)
  return { adopted with theorems := results ++ lemmas, definitions := copies.filter (copyRoot.isPrefixOf ·.name) }

end Worker.Bridge
