import Worker.Sandbox.Channel

/-! Writes the pack that `lean/pack.py` has planned. No attempt reaches this. -/

open Lean

namespace Worker

structure Pack.Part where
  file : String
  size : Nat
  /-- For each file of the same module: its old address, its size and its new address. -/
  places : Array Nat
  deriving FromJson

@[extern "soundproof_relocate"] opaque Pack.relocate (file : ByteArray) (places : @& Array Nat) : ByteArray

/-- Appends each batch of files to the pack, and names one that cannot be moved, if there is any. -/
def Pack.write (path : String) : IO Unit := do
  let pack ← IO.FS.Handle.mk path .write
  repeat
    let mut refused := ""
    for part in ← receiveJson (Array Pack.Part) do
      let moved := Pack.relocate (← IO.FS.readBinFile part.file) part.places
      if moved.size == part.size then pack.write moved else refused := part.file
    pack.flush
    sendJson refused

end Worker

def Role.pack (_header _state : Lean.Elab.Command.State) : IO Unit := do
  Worker.Pack.write (← Worker.receiveText)
