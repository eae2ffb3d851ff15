! Spins in an OpenMP region of a module procedure.
module grid
  implicit none
contains
  subroutine relax(cells)
    real(8), intent(inout) :: cells(:)
    integer :: i, round
    !$omp parallel do private(round) num_threads(2)
    do i = 1, size(cells)
      do round = 1, 50000
        cells(i) = cells(i)*0.999d0 + 1d0/round
      end do
    end do
  end subroutine relax
end module grid

program main
  use grid
  implicit none
  real(8) :: cells(4000)
  cells = 1
  call relax(cells)
  print *, sum(cells)
end program main
