(* Spins in a function of its own. *)
let[@inline never] spin rounds =
  let total = ref 0 in
  for i = 1 to rounds do
    total := (!total * 31) + i
  done;
  !total

let () = print_int (spin 150_000_000)
