import Lean

/-! The worker's only link to the outside: length-prefixed frames on one socket. See `process.c`. -/

open Lean

namespace Worker

/-- The next frame. The process ends when the other side has gone. -/
@[extern "soundproof_receive"] opaque receive : IO ByteArray

@[extern "soundproof_send"] opaque send (frame : @& ByteArray) : IO Unit

/-- Ties this process's life to the socket's and prepares it to be forked cheaply. -/
@[extern "soundproof_start"] opaque start : IO Unit

/-- Forks on request for as long as the socket is open. Returns only in a child, already confined. -/
@[extern "soundproof_serve_forks"] opaque serveForks : IO Unit

/-- Tries what the sandbox must refuse, on the file `path`, and names what got through. -/
@[extern "soundproof_probe"] opaque probe (path : @& String) : IO String

def receiveText : IO String := do
  let some text := String.fromUTF8? (← receive) | throw <| .userError "a frame is not UTF-8"
  return text

def receiveJson (α : Type) [FromJson α] : IO α := do
  IO.ofExcept (Json.parse (← receiveText) >>= fromJson?)

def sendJson [ToJson α] (value : α) : IO Unit :=
  send (toJson value).compress.toUTF8

end Worker
