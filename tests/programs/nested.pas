{ Spins two calls deep. }
program nested;

var
  total: int64;

procedure spin;
var
  i: longint;
begin
  for i := 1 to 80000000 do
    total := total * 31 + i;
end;

procedure middle;
begin
  spin;
end;

begin
  middle;
end.
