STAGE {
    const int size = WIDTH(out), radius = size / 2, count = HEIGHT(views), width = WIDTH(rows);
    const float last = HEIGHT(rows) - 1;
    EACH(i, j) {
        int x = i - radius, y = j % size - radius;
        float height = level + (lowest + j / size) * upright, sum = 0;
        for (int a = 0; a < count && x * x + y * y <= radius * radius; a++) {
            float4 view = ((global const float4 *)views)[a];
            float u = axis + x * view.x - y * view.y, v = height + (x * view.y + y * view.x) * lean;
            v = CLAMP(v, 0, last);
            int column = u, row = v;
            global const float *upper = AT(rows, ITEM * count + a) + row * width + column;
            global const float *lower = upper + (row < last) * width;
            float left = upper[0] + (v - row) * (lower[0] - upper[0]);
            float right = upper[1] + (v - row) * (lower[1] - upper[1]);
            sum += view.z * (left + (u - column) * (right - left));
        }
        AT(out, ITEM)[j * size + i] = sum;
    }
}
