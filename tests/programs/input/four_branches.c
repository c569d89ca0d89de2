#include "../planted.h"

int main(void)
{
    char data[64] = "";
    if (fread(data, 1, sizeof data, stdin) < 4)
        return 1;
    if (data[0] == 'b')
        if (data[1] == 'U')
            if (data[2] == '9')
                if (data[3] == '!')
                    *(volatile int *)sink = 1;
    return 0;
}
