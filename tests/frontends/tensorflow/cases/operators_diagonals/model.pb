
8
PlaceholderPlaceholder*
dtype0*
shape:
D
EinsumEinsumPlaceholder*
N*
T0*
equationi->ii
:
Placeholder_1Placeholder*
dtype0*
shape:
I
Einsum_1EinsumPlaceholder_1*
N*
T0*
equationi->iii
B
Placeholder_2Placeholder*
dtype0*
shape:
Q
Einsum_2EinsumPlaceholder_2*
N*
T0*
equationi...j->ji...ij
B
Placeholder_3Placeholder*
dtype0*
shape:
b
Einsum_3/inputs_1Const*
dtype0*9
value0B." º¢¡¿gÒX?øÁ–¾M…>ÖÖ>9k?„ÛY¾CÎÀ
i
Einsum_3EinsumPlaceholder_3Einsum_3/inputs_1*
N*
T0*!
equation...ab,...bc->a...ca
C
Placeholder_4Placeholder*
dtype0*
shape:ÿÿÿÿÿÿÿÿÿ
H
Einsum_4EinsumPlaceholder_4*
N*
T0*
equationi->ii
C
Placeholder_5Placeholder*
dtype0*
shape:ÿÿÿÿÿÿÿÿÿ
I
Einsum_5EinsumPlaceholder_5*
N*
T0*
equationi->iii
K
Placeholder_6Placeholder*
dtype0* 
shape:ÿÿÿÿÿÿÿÿÿ
Q
Einsum_6EinsumPlaceholder_6*
N*
T0*
equationi...j->ji...ij
K
Placeholder_7Placeholder*
dtype0* 
shape:ÿÿÿÿÿÿÿÿÿ
b
Einsum_7/inputs_1Const*
dtype0*9
value0B." ä˜¿?Ä?‹4ù?7½Ü›°?¿Àt»¾?ÙZ‘¿
i
Einsum_7EinsumPlaceholder_7Einsum_7/inputs_1*
N*
T0*!
equation...ab,...bc->a...ca
>
Placeholder_8Placeholder*
dtype0*
shape
:
I
Einsum_8EinsumPlaceholder_8*
N*
T0*
equationii->ii"ª