! Writes and reads known amounts through Fortran units.
subroutine save()
    integer :: i
    open (10, file="records", action="write")
    do i = 1, 5000
        write (10, "(I19)") i
    end do
    close (10)
end subroutine

subroutine load()
    integer :: i, number
    open (10, file="records", action="read")
    do i = 1, 5000
        read (10, *) number
    end do
    close (10)
end subroutine

program units
    call save()
    call load()
    write (*, "(A)") "done"
end program
