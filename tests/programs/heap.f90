! Allocates 8,000 bytes that it frees, and 4,000 that it does not.
program heap
  implicit none
  real(8), pointer :: freed(:)
  real(4), pointer :: kept(:)

  allocate (freed(1000), kept(1000))
  call random_number(freed)
  call random_number(kept)
  if (sum(freed) + sum(kept) < 0) error stop
  deallocate (freed)
end program heap
